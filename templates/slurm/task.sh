{# What every kind of job does, up to the start of its tasks. #}
export OGAS_ENVIRONMENT=${OGAS_ENVIRONMENT:-$(env -0 | gzip | base64 -w0)}  # for jobs that this one submits
export OGAS_STANDBY_OF={{ standby_of | quote }} OGAS_NODES={{ nodes }}
{% if pool %}
export OGAS_POOL={{ pool | quote }}
{% endif %}
cd {{ folder | quote }} 2>/dev/null || cd {{ directory | quote }}
set -e
{% for module in modules %}
module load {{ module | quote }}
{% endfor %}
{% for line in setup %}
{{ line }}
{% endfor %}
exec {{ command[0] | quote }} {{ '--relative="$OGAS_FIRST_NODE" ' if is_step }}{{ command[1:] | map("quote") | join(" ") }}
