import type * as z from 'zod';
import { InputError } from './errors.ts';

/** Parses input from outside, or throws an InputError that names `what` and the first field at fault. */
export function parse<T>(schema: z.ZodType<T>, input: unknown, what: string): T {
  const result = schema.safeParse(input);
  if (result.success) return result.data;
  throw new InputError(`${what}: ${result.error.issues.slice(0, 1).map(describe).join()}`);
}

function describe(issue: z.core.$ZodIssue): string {
  const path = issue.path.map(String);
  if (issue.code === 'unrecognized_keys') {
    return `unknown key ${issue.keys.map((key) => JSON.stringify([...path, key].join('.'))).join(', ')}`;
  }
  return path.length > 0 ? `${path.join('.')}: ${issue.message}` : issue.message;
}
