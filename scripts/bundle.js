import { build } from 'esbuild';

/** Bundles the CLI with every library that it uses, so that it needs nothing beside it. Returns esbuild's metafile. */
export async function bundle(options) {
  const { metafile } = await build({
    metafile: true,
    entryPoints: { interlock: 'src/main.ts' },
    bundle: true,
    platform: 'node',
    target: 'node20.19',
    alias: { 'node-fetch': './scripts/native-fetch.js' },
    minifyWhitespace: true,
    minifySyntax: true,
    logLevel: 'warning',
    ...options,
  });
  return metafile;
}
