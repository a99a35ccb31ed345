! Heat spreads from a spot on a plate with cold edges. Each rank has a strip of columns.
program heat
  use mpi
  use ogas
  implicit none
  integer, parameter :: dp = kind(1d0), nx = 32, ny = 30, frames = 16, substeps = 10
  real(dp), parameter :: dx = 1d0 / nx, dt = 0.002d0
  real(dp), allocatable :: t(:, :)
  real(dp) :: diffusivity, spot(2)
  integer :: rank, ranks, error, first, last, below, above, i, j, step

  call mpi_init(error)
  call mpi_comm_rank(mpi_comm_world, rank, error)
  call mpi_comm_size(mpi_comm_world, ranks, error)
  call ogas_open(rank, ranks)
  diffusivity = ogas_parameter("diffusivity")
  call ogas_vector("spot", spot)

  first = rank * ny / ranks + 1
  last = (rank + 1) * ny / ranks
  below = merge(rank - 1, mpi_proc_null, rank > 0)
  above = merge(rank + 1, mpi_proc_null, rank < ranks - 1)
  allocate (t(0:nx + 1, first - 1:last + 1))
  t = 300
  do j = first, last
    do i = 1, nx
      t(i, j) = 300 + 100 * exp(-((i * dx - spot(1))**2 + (j * dx - spot(2))**2) / 0.01d0)
    end do
  end do

  do step = 0, frames * substeps - 1
    if (mod(step, substeps) == 0) then
      call ogas_send("temperature", t(1:nx, first:last), start=[1, first], grid=[nx, ny])
      call ogas_end_frame(step * dt)
    end if
    call shift(last, above, first - 1, below)
    call shift(first, below, last + 1, above)
    t(1:nx, first:last) = t(1:nx, first:last) + diffusivity * dt / dx**2 * ( &
      t(0:nx - 1, first:last) + t(2:nx + 1, first:last) - 4 * t(1:nx, first:last) &
      + t(1:nx, first - 1:last - 1) + t(1:nx, first + 1:last + 1))
  end do

  call ogas_close()
  call mpi_finalize(error)

contains

  subroutine shift(column, to, ghost, from)
    integer, intent(in) :: column, to, ghost, from
    call mpi_sendrecv(t(:, column), nx + 2, mpi_double_precision, to, 0, &
                      t(:, ghost), nx + 2, mpi_double_precision, from, 0, &
                      mpi_comm_world, mpi_status_ignore, error)
  end subroutine
end program
