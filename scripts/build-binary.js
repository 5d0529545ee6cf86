// Usage: node scripts/build-binary.js [FOLDER]
// Makes FOLDER/kubectl-interlock: a copy of the Node.js that runs this script, with the CLI inside it.
import { execFileSync } from 'node:child_process';
import { chmodSync, copyFileSync, existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { bundle } from './bundle.js';
import { thirdPartyNotices } from './notices.js';

/** Node.js looks for a program inside itself only once this mark in its file is switched on. */
const FUSE = 'NODE_SEA_FUSE_fce680ab2cc467b6e072b8b5df1996b2';
/** From the folder of `node`: in the archive for Windows, in the other archives, and in a .deb or .rpm. */
const NODE_LICENCES = ['LICENSE', '../LICENSE', '../share/doc/nodejs/LICENSE'];
/** Libraries try to require optional packages, and inside an executable Node.js prints a warning at the first try. */
const BUILT_INS_ONLY = `'use strict';
require = ((load) => (id) => {
  if (load('node:module').isBuiltin(id)) return load(id);
  throw Object.assign(new Error('Cannot find module ' + id), { code: 'MODULE_NOT_FOUND' });
})(require);`;

function refuse(reason) {
  console.error(`build:binary: ${reason} Run it with one of the Node.js project's own builds.`);
  process.exit(1);
}

function nodeLicence() {
  const path = NODE_LICENCES.map((one) => join(dirname(process.execPath), one)).find(existsSync);
  return readFileSync(path ?? refuse(`${process.execPath} came without its licence, which every copy needs.`), 'utf8');
}

/** Node.js takes one CommonJS file. The code cache saves compiling it at each start. */
async function prepareBlob(parts) {
  const [main, output, config] = ['interlock.cjs', 'interlock.blob', 'sea.json'].map((name) => join(parts, name));
  const metafile = await bundle({ outfile: main, format: 'cjs', banner: { js: BUILT_INS_ONLY } });
  writeFileSync(config, JSON.stringify({ main, output, useCodeCache: true, disableExperimentalSEAWarning: true }));
  execFileSync(process.execPath, ['--experimental-sea-config', config], { stdio: 'pipe' });
  return { metafile, blob: output };
}

function writeExecutable(path, blob) {
  // macOS kills a program whose signature does not match, and on Apple silicon one that has none.
  const codesign = (...args) => process.platform === 'darwin' && execFileSync('codesign', [...args, path]);
  rmSync(path, { force: true });
  copyFileSync(process.execPath, path);
  chmodSync(path, 0o755);
  codesign('--remove-signature');
  // As a program, so that its harmless warnings about the sections of Node's file are shown only if it fails.
  const postject = fileURLToPath(import.meta.resolve('postject/dist/cli.js'));
  const places = ['--sentinel-fuse', FUSE, '--macho-segment-name', 'NODE_SEA'];
  execFileSync(process.execPath, [postject, path, 'NODE_SEA_BLOB', blob, ...places], {
    encoding: 'utf8',
    stdio: 'pipe',
  });
  codesign('--sign', '-');
}

const { node_shared, node_shared_openssl } = process.config.variables;
if ([node_shared, node_shared_openssl].map(String).includes('true')) {
  refuse(`${process.execPath} loads parts of itself from shared libraries, so a copy would not run elsewhere.`);
}

const [folder = 'build'] = process.argv.slice(2);
const parts = join(folder, 'parts');
const executable = join(folder, process.platform === 'win32' ? 'kubectl-interlock.exe' : 'kubectl-interlock');
mkdirSync(parts, { recursive: true });
writeFileSync(join(folder, 'LICENSE-Node.js.txt'), nodeLicence());
copyFileSync('LICENSE', join(folder, 'LICENSE'));
const { metafile, blob } = await prepareBlob(parts);
writeFileSync(join(parts, 'metafile.json'), JSON.stringify(metafile));
writeFileSync(join(folder, 'THIRD-PARTY-NOTICES.txt'), thirdPartyNotices(metafile));
writeExecutable(executable, blob);
console.log(executable);
