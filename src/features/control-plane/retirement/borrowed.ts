// The record, on a Node, that its API server is to use the other hosts' members. The helper on that host reads it.
import * as z from 'zod';
import { jsonAnnotation } from '../../../kube/objects/fields.ts';
import type { Node } from '../../../kube/objects/hosts.ts';

export const BORROWING = 'kube-interlock.dev/borrowing';

const borrowingSchema = z.object({
  version: z.literal(1),
  until: z.iso.datetime(),
  /** The value of --etcd-servers meanwhile. */
  servers: z.string(),
});
export type BorrowingMark = z.output<typeof borrowingSchema>;

/** It stays, with its time over, until the API server has been seen on its own member. */
export function borrowingOf(node: Node | undefined): BorrowingMark | undefined {
  return node && jsonAnnotation(node, BORROWING, borrowingSchema);
}
