import { INTERLOCK, processRuntime } from '../../lab/index.ts';

/** Stands for the product's image. The lab's pods share one network, so each guard listens on its own address only. */
export const guardRuntime = processRuntime(({ args }, { address }) => {
  const listen = args[0] === 'serve' ? [`--listen=${address}:8443`, `--ops-listen=${address}:8080`] : [];
  return { command: [process.execPath, INTERLOCK, ...args, ...listen] };
});
