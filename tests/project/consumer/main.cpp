#include <rondo/rondo.h>

int main() { return rondo::numel({2, 3}) == 6 ? 0 : 1; }
