/* A bump carried round a periodic square by a steady wind, with upwind differences. */
#include <math.h>
#include <string.h>

#include "ogas.h"

enum { NX = 32, NY = 24, FRAMES = 16, SUBSTEPS = 4 };

int main(void) {
    static double c[NX][NY], next[NX][NY];
    const int shape[] = {NX, NY};
    const double dt = 0.01;
    double wind[2];

    ogas_open(0, 1);
    const double width = ogas_parameter("width");
    ogas_vector("wind", wind, 2);

    for (int i = 0; i < NX; i++)
        for (int j = 0; j < NY; j++)
            c[i][j] = exp(-(pow(1.0 * i / NX - 0.5, 2) + pow(1.0 * j / NY - 0.5, 2)) / width / width);

    for (int step = 0; step < FRAMES * SUBSTEPS; step++) {
        if (step % SUBSTEPS == 0) {
            ogas_send("concentration", &c[0][0], 2, shape);
            ogas_end_frame(step * dt);
        }
        for (int i = 0; i < NX; i++)
            for (int j = 0; j < NY; j++)
                next[i][j] = c[i][j] - dt * wind[0] * NX * (c[i][j] - c[(i + NX - 1) % NX][j])
                                     - dt * wind[1] * NY * (c[i][j] - c[i][(j + NY - 1) % NY]);
        memcpy(c, next, sizeof c);
    }
    ogas_close();
    return 0;
}
