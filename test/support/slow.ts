import { test } from 'vitest';

/** LAB_TESTS=all, or CLUSTER_TESTS=all on the real cluster, adds the tests that stay on demand. docs/contributing/labs.md names them. */
export const ALL_TESTS = (process.env.LAB_TESTS ?? process.env.CLUSTER_TESTS) === 'all';

export const slow = test.runIf(ALL_TESTS);
