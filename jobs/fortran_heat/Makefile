MPIFC ?= mpifort

heat: ogas_mod.f90 heat.f90 ogas.o
	$(MPIFC) -std=f2003 -O2 -Wall -o $@ $^

ogas.o: ogas_mod.f90
	$(CC) -O2 -c ogas.c

ogas_mod.f90:
	ogas client .
