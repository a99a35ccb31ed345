#!/bin/bash
{% for option in options %}
#SBATCH {{ option | directive }}
{% endfor %}

export OGAS_JOB=${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}${SLURM_ARRAY_TASK_ID:+_$SLURM_ARRAY_TASK_ID}
export SLURM_EXPORT_ENV=ALL
trap : TERM USR2  # These are for the tasks.

# The job keeps its own record, since Slurm soon forgets it.
note() { echo "$(date +%s) $*" >>{{ runs | quote }}".$OGAS_JOB.runs"; }
note start $((SLURM_CPUS_ON_NODE * SLURM_JOB_NUM_NODES))
echo "{{ started }} $(date)"
exec 3> >(trap '' TERM USR2; while read -rt {{ beat }}; (($? > 128)); do note alive; done)

(
{% if is_allocation %}
{{ body }}) 3>&- &
trap 'kill -USR2 $!' USR2  # The keeper passes it on to the trainer.
while kill -0 $! 2>/dev/null; do wait $!; done
wait $!
{% else %}
{{ body }}) 3>&-
{% endif %}
status=$?
note end $status
exit $status
