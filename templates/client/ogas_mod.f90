! Send a solver's frames to an ogas campaign. Fortran 2003; compile ogas.c with it.
!
!   call ogas_open(rank, ranks)             first, on every rank; a serial solver is 0 of 1
!   nu = ogas_parameter("viscosity")        also ogas_vector(name, values), ogas_text(name, text)
!   call ogas_send("u", u)                  1 to 3 axes, single or double precision
!   call ogas_send("u", u(1:n, :), start=[i, 1], grid=[nx, ny])     this rank's part
!   call ogas_end_frame(time)               after a frame's fields, on every rank
!   call ogas_close()                       last, on every rank
!
! Element (i, j, k) of a field is [i - 1, j - 1, k - 1] in Python.
module ogas
  use, intrinsic :: iso_c_binding, only: c_char, c_double, c_float, c_int, c_null_char
  implicit none
  private
  public :: ogas_open, ogas_parameter, ogas_vector, ogas_text, ogas_send, ogas_end_frame, ogas_close

  interface ogas_send
    module procedure send_double_1, send_double_2, send_double_3
    module procedure send_float_1, send_float_2, send_float_3
  end interface

  interface ogas_end_frame
    module procedure end_frame_double, end_frame_float
  end interface

  interface
    subroutine c_open(rank, ranks) bind(c, name="ogas_open")
      import
      integer(c_int), value :: rank, ranks
    end subroutine

    subroutine c_vector(name, values, count) bind(c, name="ogas_vector")
      import
      character(kind=c_char), intent(in) :: name(*)
      real(c_double), intent(out) :: values(*)
      integer(c_int), value :: count
    end subroutine

    subroutine c_text(name, text, size) bind(c, name="ogas_text")
      import
      character(kind=c_char), intent(in) :: name(*)
      character(kind=c_char), intent(out) :: text(*)
      integer(c_int), value :: size
    end subroutine

    subroutine c_send_double(field, values, axes, sizes, start, grid) bind(c, name="ogas_fortran_double")
      import
      character(kind=c_char), intent(in) :: field(*)
      real(c_double), intent(in) :: values(*)
      integer(c_int), value :: axes
      integer(c_int), intent(in) :: sizes(*), start(*), grid(*)
    end subroutine

    subroutine c_send_float(field, values, axes, sizes, start, grid) bind(c, name="ogas_fortran_float")
      import
      character(kind=c_char), intent(in) :: field(*)
      real(c_float), intent(in) :: values(*)
      integer(c_int), value :: axes
      integer(c_int), intent(in) :: sizes(*), start(*), grid(*)
    end subroutine

    subroutine c_end_frame(time) bind(c, name="ogas_end_frame")
      import
      real(c_double), value :: time
    end subroutine

    subroutine ogas_close() bind(c, name="ogas_close")
    end subroutine
  end interface

contains

  subroutine ogas_open(rank, ranks)
    integer, intent(in) :: rank, ranks
    call c_open(int(rank, c_int), int(ranks, c_int))
  end subroutine

  function ogas_parameter(name) result(number)
    character(*), intent(in) :: name
    real(c_double) :: number, values(1)
    call ogas_vector(name, values)
    number = values(1)
  end function

  subroutine ogas_vector(name, values)
    character(*), intent(in) :: name
    real(c_double), intent(out) :: values(:)
    call c_vector(for_c(name), values, size(values, kind=c_int))
  end subroutine

  subroutine ogas_text(name, text)
    character(*), intent(in) :: name
    character(*), intent(out) :: text
    character(len(text) + 1) :: answer
    call c_text(for_c(name), answer, len(answer, kind=c_int))
    text = answer(:index(answer, c_null_char) - 1)
  end subroutine

  subroutine send_double_1(field, values, start, grid)
    character(*), intent(in) :: field
    real(c_double), intent(in) :: values(:)
    integer, intent(in), optional :: start(1), grid(1)
    integer(c_int) :: at(1, 3)
    at = place(shape(values), start, grid)
    call c_send_double(for_c(field), values, 1_c_int, at(:, 1), at(:, 2), at(:, 3))
  end subroutine

  subroutine send_double_2(field, values, start, grid)
    character(*), intent(in) :: field
    real(c_double), intent(in) :: values(:, :)
    integer, intent(in), optional :: start(2), grid(2)
    integer(c_int) :: at(2, 3)
    at = place(shape(values), start, grid)
    call c_send_double(for_c(field), values, 2_c_int, at(:, 1), at(:, 2), at(:, 3))
  end subroutine

  subroutine send_double_3(field, values, start, grid)
    character(*), intent(in) :: field
    real(c_double), intent(in) :: values(:, :, :)
    integer, intent(in), optional :: start(3), grid(3)
    integer(c_int) :: at(3, 3)
    at = place(shape(values), start, grid)
    call c_send_double(for_c(field), values, 3_c_int, at(:, 1), at(:, 2), at(:, 3))
  end subroutine

  subroutine send_float_1(field, values, start, grid)
    character(*), intent(in) :: field
    real(c_float), intent(in) :: values(:)
    integer, intent(in), optional :: start(1), grid(1)
    integer(c_int) :: at(1, 3)
    at = place(shape(values), start, grid)
    call c_send_float(for_c(field), values, 1_c_int, at(:, 1), at(:, 2), at(:, 3))
  end subroutine

  subroutine send_float_2(field, values, start, grid)
    character(*), intent(in) :: field
    real(c_float), intent(in) :: values(:, :)
    integer, intent(in), optional :: start(2), grid(2)
    integer(c_int) :: at(2, 3)
    at = place(shape(values), start, grid)
    call c_send_float(for_c(field), values, 2_c_int, at(:, 1), at(:, 2), at(:, 3))
  end subroutine

  subroutine send_float_3(field, values, start, grid)
    character(*), intent(in) :: field
    real(c_float), intent(in) :: values(:, :, :)
    integer, intent(in), optional :: start(3), grid(3)
    integer(c_int) :: at(3, 3)
    at = place(shape(values), start, grid)
    call c_send_float(for_c(field), values, 3_c_int, at(:, 1), at(:, 2), at(:, 3))
  end subroutine

  subroutine end_frame_double(time)
    real(c_double), intent(in) :: time
    call c_end_frame(time)
  end subroutine

  subroutine end_frame_float(time)
    real(c_float), intent(in) :: time
    call c_end_frame(real(time, c_double))
  end subroutine

  ! Shape, start from 0, and grid, as columns.
  function place(sizes, start, grid) result(at)
    integer, intent(in) :: sizes(:)
    integer, intent(in), optional :: start(:), grid(:)
    integer(c_int) :: at(size(sizes), 3)
    at(:, 1) = int(sizes, c_int)
    at(:, 2) = 0
    at(:, 3) = at(:, 1)
    if (present(start)) at(:, 2) = int(start - 1, c_int)
    if (present(grid)) at(:, 3) = int(grid, c_int)
  end function

  function for_c(text)
    character(*), intent(in) :: text
    character(len_trim(text) + 1) :: for_c
    for_c = trim(text) // c_null_char
  end function
end module
