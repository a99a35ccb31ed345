advection: advection.c ogas.c
	$(CC) -std=c99 -O2 -Wall -o $@ $^ -lm

ogas.c:
	ogas client .
