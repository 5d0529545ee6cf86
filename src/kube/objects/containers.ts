import * as z from 'zod';
import { amount, cpuAndMemory, many, maybe, text } from './fields.ts';

/** Other flags and variables may carry credentials. */
const KEPT_FLAG =
  /^--(name|advertise-client-urls|initial-advertise-peer-urls|advertise-address|secure-port|etcd-servers|shutdown-delay-duration|quota-backend-bytes)=/;
const KEPT_VARIABLE = /^(KUBERNETES_SERVICE_(HOST|PORT)|ETCD_QUOTA_BACKEND_BYTES)$/;

const flags = many(z.coerce.string()).transform((words) => words.filter((word) => KEPT_FLAG.test(word)));

const variable = z.object({
  name: z.string(),
  value: maybe(z.coerce.string()),
  valueFrom: maybe(z.object({ configMapKeyRef: maybe(z.object({ name: text, key: text })) })),
});

export const container = z.object({
  name: z.string().default(''),
  image: text,
  command: flags,
  args: flags,
  ports: many(z.object({ name: text, containerPort: amount })),
  resources: maybe(z.object({ requests: maybe(cpuAndMemory) })),
  /** Only whether there is a preStop hook. */
  lifecycle: maybe(z.object({ preStop: maybe(z.object({})) })),
  env: many(variable).transform((variables) => variables.filter(({ name }) => KEPT_VARIABLE.test(name))),
  envFrom: many(z.object({ configMapRef: maybe(z.object({ name: text })) })),
});
export type Container = z.output<typeof container>;

/** The value of `--name=value`, which must be one of the kept flags. The last one wins, as it does in Go. */
export function flagOf({ command, args }: Container, name: string): string | undefined {
  const prefix = `--${name}=`;
  return [...command, ...args].findLast((word) => word.startsWith(prefix))?.slice(prefix.length);
}
