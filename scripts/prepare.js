// npm runs this after `npm ci`, before it packs, and in the clone that it makes of a git URL.
import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, realpathSync, unlinkSync } from 'node:fs';
import { join } from 'node:path';

const { npm_config_global, npm_config_location, npm_config_global_prefix, npm_execpath, npm_package_name } =
  process.env;
const isGlobal = npm_config_global === 'true' || npm_config_location === 'global';
// npm sets this for the install that it runs in a clone, to fetch the build tools.
const isClone = process.env._PACOTE_NO_PREPARE_ !== undefined;

/**
 * That install inherits --global. So it fetches nothing, and puts a link to the clone in place of the folder that the
 * package is about to be unpacked into. The clone is then deleted, and the package with it.
 */
function correctGlobalInstall() {
  const root = join(npm_config_global_prefix, process.platform === 'win32' ? '' : 'lib', 'node_modules');
  const destination = join(root, npm_package_name);
  if (existsSync(destination) && realpathSync(destination) === realpathSync('.')) {
    unlinkSync(destination);
    mkdirSync(destination);
  }
  const here = ['--global=false', '--location=project', '--prefix', process.cwd()];
  execFileSync(process.execPath, [npm_execpath, 'ci', ...here, '--include=dev', '--ignore-scripts'], {
    stdio: 'inherit',
  });
}

// In a clone, npm runs this once more when it packs, and that run builds.
if (!isClone) await import('./build.js');
else if (isGlobal) correctGlobalInstall();
