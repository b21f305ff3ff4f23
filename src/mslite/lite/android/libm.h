/* As libc.h, for Android's libm.so, and for the kernels too. */

double acos(double);
double asin(double);
double atan(double);
double ceil(double);
double cos(double);
double erf(double);
double exp(double);
double expm1(double);
double fabs(double);
double floor(double);
double log(double);
double log1p(double);
double rint(double);
double sin(double);
double sqrt(double);
double tanh(double);
double fmod(double, double);
double pow(double, double);
void sincos(double, double *, double *);
