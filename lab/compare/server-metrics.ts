import type { Lab } from '../lab.ts';

/** What the API server has counted, which does not rest on the guard's own word. */
export interface ServerCounts {
  /** From every client, but for watches and health checks. */
  requests: number;
  /** Reviews that went ahead because the guard gave no answer. */
  failedOpen: number;
  /** Open now. */
  watches: number;
}

export async function serverCounts(lab: Lab): Promise<ServerCounts> {
  const lines = (await lab.api.request<string>('GET', '/metrics')).body.split('\n');
  const sum = (metric: string, wanted: (line: string) => boolean): number =>
    lines
      .filter((line) => line.startsWith(`${metric}{`) && wanted(line))
      .reduce((total, line) => total + Number(line.split(' ').at(-1)), 0);
  const isWatch = (line: string): boolean => line.includes('verb="WATCH"');
  return {
    requests: sum('apiserver_request_total', (line) => !isWatch(line) && !line.includes(',resource=""')),
    failedOpen: sum('apiserver_admission_webhook_fail_open_count', (line) => line.includes('kube-interlock')),
    watches: sum('apiserver_longrunning_requests', isWatch),
  };
}
