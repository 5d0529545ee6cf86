/** Requests that the API server should send to the guard. Each match becomes one webhook of its registration. */
export interface Match {
  /** A DNS label. Matches with one name are one webhook, so they must be equal, and others must not overlap it. */
  name: string;
  phase: 'validate' | 'mutate';
  rules: {
    apiGroups: string[];
    apiVersions: string[];
    resources: string[];
    operations: ('CREATE' | 'UPDATE' | 'DELETE')[];
  }[];
  /** Only these. The guard's own account is always left out, and so is its namespace unless `atHome` is set. */
  namespaces?: string[];
  atHome?: true;
  /** Only objects that have this label. */
  withLabel?: string;
  /** CEL `matchConditions`, all of which must hold. Quote values with `cel`. */
  conditions?: { name: string; expression: string }[];
  failClosed?: boolean;
  /** Call this mutating webhook again if a later one changes the object. */
  reinvoke?: true;
}

export type Operations = Match['rules'][number]['operations'];

/** `resource` is a plural with its group, such as `machines.cluster.x-k8s.io`. */
export function requestsTo(resource: string, operations: Operations, subresource?: string): Match['rules'][number] {
  const [plural = '', ...group] = resource.split('.');
  const resources = [subresource ? `${plural}/${subresource}` : plural];
  return { apiGroups: [group.join('.')], apiVersions: ['*'], resources, operations };
}

/** A CEL literal. JSON's strings and lists are valid CEL. */
export function cel(value: string | readonly string[]): string {
  return JSON.stringify(value);
}
