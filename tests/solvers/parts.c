/* Rank `argv[1]` of `argv[2]` sends uneven rows of a 7x3 field, with a layer of ghost cells. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "ogas.h"

int main(int argc, char **argv) {
    int rank = atoi(argv[argc - 2]), ranks = atoi(argv[argc - 1]);
    int first = 7 * rank / ranks, rows = 7 * (rank + 1) / ranks - first;
    double u[9][5];
    char fault[12];

    ogas_open(rank, ranks);
    ogas_text("fault", fault, sizeof fault);
    if (!strcmp(fault, "typo")) ogas_parameter("A");
    if (!strcmp(fault, "vector")) ogas_vector("a", u[0], 2);
    if (rank == 0) rows += !strcmp(fault, "overlap") - !strcmp(fault, "gap");
    for (int time = 0; time < 2; time++) {
        for (int i = 0; i < 9; i++)
            for (int j = 0; j < 5; j++)
                u[i][j] = i && j && i <= rows && j <= 3 ? 100 * time + 3 * (first + i - 1) + j - 1 : NAN;
        ogas_send_part("u", &u[0][0], 2, (int[]){rows, 3}, (int[]){first, 0}, (int[]){7, 3}, 1);
        if (time && rank && !strcmp(fault, "short")) break;
        ogas_end_frame(time);
    }
    if (strcmp(fault, "unclosed")) ogas_close();
    return 0;
}
