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
#include <sys/uio.h>
#include <sys/un.h>
#include <unistd.h>

enum { VERSION = 1, OPEN = 1, NUMBERS, TEXT, PART, FRAME, CLOSE };

typedef struct {
    int64_t kind, length, axes, fortran, ghosts, shape[3], start[3], grid[3];
    double time;
} Header;

static int worker = -1;
static float *converted;
static size_t room;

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

static void say(Header head, const char *text, const void *data, size_t bytes) {
    struct iovec pieces[3] = {
        {&head, sizeof head}, {(void *)text, strlen(text)}, {(void *)data, bytes}};
    struct msghdr message;
    memset(&message, 0, sizeof message);
    message.msg_iov = pieces;
    message.msg_iovlen = 3;
    head.length = (int64_t)pieces[1].iov_len;
    if (worker < 0) fail("call ogas_open first");
    while (pieces[0].iov_len || pieces[1].iov_len || pieces[2].iov_len) {
        ssize_t sent = sendmsg(worker, &message, MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR) fail("the worker is gone");
        for (int i = 0; i < 3 && sent > 0; i++) {
            size_t done = (size_t)sent < pieces[i].iov_len ? (size_t)sent : pieces[i].iov_len;
            pieces[i].iov_base = (char *)pieces[i].iov_base + done;
            pieces[i].iov_len -= done;
            sent -= (ssize_t)done;
        }
    }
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
    say(head, name, NULL, 0);
    hear(&bytes, sizeof bytes);
    hear(answer, (size_t)bytes);
    return (size_t)bytes;
}

/* One of `doubles` and `floats` is given. */
static void put(const char *field, const double *doubles, const float *floats, int fortran,
                int axes, const int *shape, const int *start, const int *grid, int ghosts) {
    Header head = header(PART);
    size_t cells = 1;
    if (axes < 1 || axes > 3) fail("a field has 1 to 3 axes");
    head.axes = axes;
    head.fortran = fortran;
    head.ghosts = ghosts;
    for (int i = 0; i < axes; i++) {
        if (shape[i] < 0 || ghosts < 0) fail("a size is negative");
        head.shape[i] = shape[i];
        head.start[i] = start ? start[i] : 0;
        head.grid[i] = grid[i];
        cells *= (size_t)shape[i] + 2 * (size_t)ghosts;
    }
    if (doubles) {
        size_t i = 0;
        if (cells > room && !(converted = (float *)realloc(converted, (room = cells) * sizeof(float))))
            fail("out of memory");
        /* Blocks of a fixed size are vectorised even at -O2. */
        for (float *out = converted; i + 8 <= cells; i += 8)
            for (int j = 0; j < 8; j++) out[i + j] = (float)doubles[i + j];
        for (; i < cells; i++) converted[i] = (float)doubles[i];
        floats = converted;
    }
    say(head, field, floats, cells * sizeof(float));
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
    say(head, "", NULL, 0);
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
    say(head, "", NULL, 0);
}

void ogas_close(void) {
    say(header(CLOSE), "", NULL, 0);
    close(worker);
    free(converted);
    worker = -1;
    converted = NULL;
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
