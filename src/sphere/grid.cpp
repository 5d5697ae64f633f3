#include "rondo/sphere.h"
