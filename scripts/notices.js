import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

const LICENCE_FILE = /^(licen[cs]e|notice|copying)/i;

/** The name, version, licence and folder of each package in a bundle. Takes esbuild's metafile. */
export function bundledPackages({ outputs }) {
  const inputs = Object.values(outputs).flatMap((output) => Object.keys(output.inputs));
  const folders = new Set(inputs.flatMap((path) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(path) ?? []));
  return [...folders].map((folder) => {
    const { name, version, license } = JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'));
    return { name, version, license, folder };
  });
}

/** The licences of the packages in a bundle, which most of them require of every copy. */
export function thirdPartyNotices(metafile) {
  return [...new Set(bundledPackages(metafile).map(noticeOf))].sort().join(`\n${'-'.repeat(80)}\n\n`);
}

function noticeOf({ name, version, license = 'licence below', folder }) {
  const texts = readdirSync(folder, { withFileTypes: true })
    .filter((one) => one.isFile() && LICENCE_FILE.test(one.name))
    .map((file) => readFileSync(join(folder, file.name), 'utf8').trim());
  return `${[`${name} ${version} (${license})`, ...texts].join('\n\n')}\n`;
}
