/* One thread for each of COUNT elements. */
KERNEL {
  START;
  AWAIT_INPUTS();
  ADMIT_NEXT();
  int i = GROUP * THREADS + THREAD;
  if (i < COUNT) element(p, i);
}
