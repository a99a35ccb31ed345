/* The ogas client: C99 and libc. It talks only to the worker that started the solver. */
#ifndef _POSIX_C_SOURCE
#define _POSIX_C_SOURCE 200809L
#endif
#include "ogas.h"

#include <errno.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

enum { VERSION = 1, OPEN = 1, NUMBERS, TEXT, PART, FRAME, CLOSE };

typedef struct {
    int64_t kind, length, axes, fortran, ghosts, shape[3], start[3], grid[3];
    double time;
} Header;

/* Quick frames leave together, since waking the worker costs more than a frame does. */
static const size_t BATCH = 1 << 20;
static const double LINGER = 0.1;

static int worker = -1;
static char *pending;
static size_t held, room;
static double flushed;

static double now(void) {
    struct timespec clock;
    clock_gettime(CLOCK_MONOTONIC, &clock);
    return (double)clock.tv_sec + 1e-9 * (double)clock.tv_nsec;
}

static void fail(const char *cause) {
    fprintf(stderr, "ogas: %s\n", cause);
    exit(1);
}

static Header header(int kind) {
    Header result;
    memset(&result, 0, sizeof result);
    result.kind = kind;
    return result;
}

static void flush(void) {
    for (size_t done = 0; done < held;) {
        ssize_t count = send(worker, pending + done, held - done, MSG_NOSIGNAL);
        if (count < 0 && errno != EINTR) fail("the worker is gone");
        if (count > 0) done += (size_t)count;
    }
    held = 0;
    flushed = now();
}

/* Add a message to those pending, and return the place for its floats. */
static float *say(Header head, const char *text, size_t floats) {
    const size_t begin = held, length = (strlen(text) + 7) / 8 * 8; /* Keeps floats aligned. */
    if (worker < 0) fail("call ogas_open first");
    held += sizeof head + length + floats * sizeof(float);
    if (held > room && !(pending = (char *)realloc(pending, room = held + BATCH)))
        fail("out of memory");
    head.length = (int64_t)length;
    memcpy(pending + begin, &head, sizeof head);
    memset(pending + begin + sizeof head, 0, length);
    memcpy(pending + begin + sizeof head, text, strlen(text));
    return (float *)(void *)(pending + begin + sizeof head + length);
}

static void hear(void *target, size_t bytes) {
    for (size_t done = 0; done < bytes;) {
        ssize_t count = read(worker, (char *)target + done, bytes - done);
        if (count == 0 || (count < 0 && errno != EINTR)) fail("the worker is gone");
        if (count > 0) done += (size_t)count;
    }
}

/* The worker never answers with more than `size` items. */
static size_t ask(int kind, const char *name, void *answer, int size) {
    Header head = header(kind);
    int64_t bytes;
    head.shape[0] = size;
    say(head, name, 0);
    flush();
    hear(&bytes, sizeof bytes);
    hear(answer, (size_t)bytes);
    return (size_t)bytes;
}

/* From Fortran's order to C's while converting, in strips that fit the cache. */
static void turn(float *out, const double *in, size_t first, size_t middle, size_t last) {
    const size_t step = first * middle;
    for (size_t k0 = 0; k0 < last; k0 += 16) {
        const size_t width = last - k0 < 16 ? last - k0 : 16;
        for (size_t j = 0; j < middle; j++)
            for (size_t i = 0; i < first; i++) {
                float *to = out + (i * middle + j) * last + k0;
                const double *from = in + k0 * step + j * first + i;
                for (size_t k = 0; k < width; k++) to[k] = (float)from[k * step];
            }
    }
}

/* One of `doubles` and `floats` is given. */
static void put(const char *field, const double *doubles, const float *floats, int fortran,
                int axes, const int *shape, const int *start, const int *grid, int ghosts) {
    Header head = header(PART);
    size_t cells = 1;
    float *out;
    if (axes < 1 || axes > 3) fail("a field has 1 to 3 axes");
    head.axes = axes;
    head.fortran = fortran && !doubles;
    head.ghosts = ghosts;
    for (int i = 0; i < axes; i++) {
        if (shape[i] < 0 || ghosts < 0) fail("a size is negative");
        head.shape[i] = shape[i];
        head.start[i] = start ? start[i] : 0;
        head.grid[i] = grid[i];
        cells *= (size_t)shape[i] + 2 * (size_t)ghosts;
    }
    out = say(head, field, cells);
    if (doubles && fortran && axes > 1) {
        const size_t middle = axes > 2 ? (size_t)shape[1] : 1;
        turn(out, doubles, (size_t)shape[0], middle, (size_t)shape[axes - 1]);
    } else if (doubles) {
        size_t i = 0;
        for (; i + 8 <= cells; i += 8) /* Blocks of a fixed size are vectorised even at -O2. */
            for (int j = 0; j < 8; j++) out[i + j] = (float)doubles[i + j];
        for (; i < cells; i++) out[i] = (float)doubles[i];
    } else if (cells) {
        memcpy(out, floats, cells * sizeof(float));
    }
    if (held >= BATCH) flush();
}

void ogas_open(int rank, int ranks) {
    const char *name = getenv("OGAS_SOCKET");
    const int buffer = 1 << 22;
    struct sockaddr_un address;
    Header head = header(OPEN);
    if (!name || strlen(name) >= sizeof address.sun_path)
        fail("no campaign started this solver; name it in program.commands, and use ogas-submit");
    memset(&address, 0, sizeof address);
    address.sun_family = AF_UNIX;
    memcpy(address.sun_path + 1, name, strlen(name));
    worker = socket(AF_UNIX, SOCK_STREAM, 0);
    setsockopt(worker, SOL_SOCKET, SO_SNDBUF, &buffer, sizeof buffer);
    if (connect(worker, (struct sockaddr *)&address,
                (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + strlen(name))))
        fail("the worker cannot be reached; every rank must run on its node");
    head.shape[0] = rank;
    head.shape[1] = ranks;
    head.shape[2] = VERSION;
    say(head, "", 0);
    flush();
}

double ogas_parameter(const char *name) {
    double value;
    ask(NUMBERS, name, &value, 1);
    return value;
}

void ogas_vector(const char *name, double *values, int count) { ask(NUMBERS, name, values, count); }

void ogas_text(const char *name, char *text, int size) { text[ask(TEXT, name, text, size - 1)] = 0; }

void ogas_send(const char *field, const double *values, int axes, const int *shape) {
    put(field, values, NULL, 0, axes, shape, NULL, shape, 0);
}

void ogas_send_float(const char *field, const float *values, int axes, const int *shape) {
    put(field, NULL, values, 0, axes, shape, NULL, shape, 0);
}

void ogas_send_part(const char *field, const double *values, int axes, const int *shape,
                    const int *start, const int *grid, int ghosts) {
    put(field, values, NULL, 0, axes, shape, start, grid, ghosts);
}

void ogas_send_part_float(const char *field, const float *values, int axes, const int *shape,
                          const int *start, const int *grid, int ghosts) {
    put(field, NULL, values, 0, axes, shape, start, grid, ghosts);
}

void ogas_end_frame(double time) {
    Header head = header(FRAME);
    head.time = time;
    say(head, "", 0);
    if (now() - flushed > LINGER) flush();
}

void ogas_close(void) {
    say(header(CLOSE), "", 0);
    flush();
    close(worker);
    free(pending);
    worker = -1;
    pending = NULL;
    room = 0;
}

/* For the Fortran module: the first axis varies fastest. */

void ogas_fortran_double(const char *field, const double *values, int axes, const int *shape,
                         const int *start, const int *grid) {
    put(field, values, NULL, 1, axes, shape, start, grid, 0);
}

void ogas_fortran_float(const char *field, const float *values, int axes, const int *shape,
                        const int *start, const int *grid) {
    put(field, NULL, values, 1, axes, shape, start, grid, 0);
}
