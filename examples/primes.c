/* A small program for the manual's examples to compile. It counts the primes below a limit. */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

int count_primes(int limit) {
  bool *is_composite = calloc((size_t)limit, sizeof *is_composite);
  if (!is_composite)
    return -1;
  int count = 0;
  for (long number = 2; number < limit; number++) {
    if (is_composite[number])
      continue;
    count++;
    for (long multiple = number * number; multiple < limit; multiple += number)
      is_composite[multiple] = true;
  }
  free(is_composite);
  return count;
}

int main(void) { return printf("%d\n", count_primes(1000)) < 0; }
