! Sends a 3x5x7 array, and strided slices of that shape. Each value tells its own indices.
program axes
  use ogas
  implicit none
  double precision :: whole(3, 5, 7), wide(6, 5, 21), v(2)
  character(8) :: scheme
  integer :: i, j, k

  call ogas_open(0, 1)
  call ogas_text("scheme  ", scheme)
  call ogas_vector("v", v)
  if (scheme /= "weno") stop 1
  forall (i = 1:3, j = 1:5, k = 1:7) whole(i, j, k) = 100 * i + 10 * j + k
  wide = -1
  wide(2::2, :, 21:1:-3) = whole * v(2)
  call ogas_send("whole", whole)
  call ogas_send("strided", wide(2::2, :, 21:1:-3))
  call ogas_send("single", real(whole(:, :, 3:)), start=[1, 1, 3], grid=[3, 5, 7])
  call ogas_send("single", real(whole(:, :, :2)), start=[1, 1, 1], grid=[3, 5, 7])
  call ogas_end_frame(ogas_parameter("a"))
  call ogas_close()
end program
