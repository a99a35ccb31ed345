/* Send a solver's frames to an ogas campaign. Compile ogas.c with the solver.
 *
 * Call these from one thread. None returns an error: the campaign records it, and ends the solver.
 */
#ifndef OGAS_H
#define OGAS_H

#ifdef __cplusplus
extern "C" {
#endif

/* First, on every rank. A serial solver is rank 0 of 1. */
void ogas_open(int rank, int ranks);

/* A parameter of the campaign's [space]: a number, a vector, or a choice as text. */
double ogas_parameter(const char *name);
void ogas_vector(const char *name, double *values, int count);
void ogas_text(const char *name, char *text, int size);

/* A whole field, values[shape[0]][shape[1]]..., with 1 to 3 axes. */
void ogas_send(const char *field, const double *values, int axes, const int *shape);
void ogas_send_float(const char *field, const float *values, int axes, const int *shape);

/* This rank's part of a field: `shape` cells from index `start` of `grid`.
 * `values` has `ghosts` more layers on every side, which are left out. */
void ogas_send_part(const char *field, const double *values, int axes, const int *shape,
                    const int *start, const int *grid, int ghosts);
void ogas_send_part_float(const char *field, const float *values, int axes, const int *shape,
                          const int *start, const int *grid, int ghosts);

/* After a frame's fields, on every rank. */
void ogas_end_frame(double time);

/* Last, on every rank. A solver that ends without it has failed. */
void ogas_close(void);

#ifdef __cplusplus
}
#endif
#endif
