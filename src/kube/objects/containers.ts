import { isIP } from 'node:net';
import * as z from 'zod';
import { amount, cpuAndMemory, many, maybe, part, text } from './fields.ts';

/** Other flags and variables may carry credentials. */
const KEPT_FLAG =
  /^--(name|advertise-client-urls|initial-advertise-peer-urls|advertise-address|secure-port|etcd-servers|shutdown-delay-duration|quota-backend-bytes|initial-cluster|trusted-ca-file|config-file|enable-aggregator-routing|enable-admission-plugins|authorization-mode|leader-elect|k8s-api-server-urls|k8s-kubeconfig-path)=/;
const KEPT_VARIABLE = /^(KUBERNETES_SERVICE_(HOST|PORT)|ETCD_QUOTA_BACKEND_BYTES|cp_enable)$/;
/** kube-vip's. Another program's variable of that name may hold a password, so only an IP address is kept. */
export const VIP_VARIABLES = ['address', 'vip_address'];

const API_SERVER = 'kube-apiserver';
const FLAG_NAME = /^--([a-z][a-z0-9-]*)(=|$)/;

const words = many(z.coerce.string());

/** An API server's other flags keep their names, without their values. */
function keptOf(all: string[], container: string): string[] {
  if (container !== API_SERVER) return all.filter((word) => KEPT_FLAG.test(word));
  const kept: string[] = [];
  for (const word of all) {
    const name = FLAG_NAME.exec(word)?.[1];
    if (name) kept.push(KEPT_FLAG.test(word) ? word : `--${name}`);
  }
  return kept;
}

const variable = z.object({
  name: z.string(),
  value: maybe(z.coerce.string()),
  valueFrom: maybe(z.object({ configMapKeyRef: maybe(z.object({ name: text, key: text })) })),
});

/** Of a hook's command, only whether it sleeps. */
const hookCommand = many(z.coerce.string()).transform((words) =>
  words.some((word) => /\bsleep\b/.test(word)) ? ['sleep'] : [],
);

const lifecycle = maybe(
  z.object({
    preStop: maybe(
      z.object({ sleep: maybe(z.object({ seconds: amount })), exec: maybe(z.object({ command: hookCommand })) }),
    ),
  }),
);

/** Of a workload's template, only its containers' hooks. */
export const hookTemplate = part({
  spec: part({ containers: many(z.object({ name: z.string().default(''), lifecycle })) }),
});

const wholeContainer = z.object({
  name: z.string().default(''),
  image: text,
  command: words,
  args: words,
  ports: many(z.object({ name: text, containerPort: amount })),
  resources: maybe(z.object({ requests: maybe(cpuAndMemory) })),
  lifecycle,
  env: many(variable).transform((variables) =>
    variables.filter(
      ({ name, value = '' }) => KEPT_VARIABLE.test(name) || (VIP_VARIABLES.includes(name) && isIP(value)),
    ),
  ),
  envFrom: many(z.object({ configMapRef: maybe(z.object({ name: text })) })),
});

export const container = wholeContainer.transform((whole) => ({
  ...whole,
  command: keptOf(whole.command, whole.name),
  args: keptOf(whole.args, whole.name),
}));
export type Container = z.output<typeof container>;

/** The value of `--name=value`, which must be one of the kept flags. The last one wins, as it does in Go. */
export function flagOf({ command, args }: Container, name: string): string | undefined {
  const prefix = `--${name}=`;
  return [...command, ...args].findLast((word) => word.startsWith(prefix))?.slice(prefix.length);
}

/** The release that its image's tag names, such as `1.33.4`. */
export function releaseOf(container: Container | undefined): string | undefined {
  return /:v?(\d+\.\d+\.\d+)[^/]*$/.exec(container?.image ?? '')?.[1];
}

/** Of an API server, every one. */
export function flagNamesOf({ command, args }: Container): string[] {
  return [...command, ...args].flatMap((word) => FLAG_NAME.exec(word)?.[1] ?? []);
}
