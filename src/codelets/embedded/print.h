// Where codelets written for Poplar find printf.
#include <stdio.h>
