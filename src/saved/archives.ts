// Archives are read as streams, and nothing of them is written to disk, so an entry's name is only ever a label.
import { pipeline, Readable } from 'node:stream';
import { crc32, createGunzip } from 'node:zlib';
import type { Entry, ZipFile } from 'yauzl';
import { decodeText } from '../base/encoding.ts';
import { codeOf, InputError } from '../base/errors.ts';
import { Allowance } from './allowance.ts';
import { Bytes, cannotRead } from './bytes.ts';
import { isOfReadKind } from './content.ts';
import { isLitter, readWhole, type SavedFile, type Skip, workloadOf } from './files.ts';
import { HEAD_BYTES, MOST_ARCHIVE_DEPTH, MOST_TAR_GAP_BYTES } from './limits.ts';

type Unpacker = (archive: SavedFile, allowance: Allowance, skip: Skip) => AsyncGenerator<SavedFile>;

const TAR_HEADER_BYTES = 512;
/** Each piece is a round trip to zlib's thread, so its default of 16 KiB is several times slower. */
const INFLATE_BYTES = 256 * 1024;

/** The file itself or, if it is an archive, the files in it. */
export function unpacked(file: SavedFile, skip: Skip): AsyncGenerator<SavedFile> {
  const allowance = new Allowance(file.path, file.size);

  async function* visit(outer: SavedFile, depth: number): AsyncGenerator<SavedFile> {
    const unpack = unpackerFor(await outer.bytes.start(TAR_HEADER_BYTES));
    if (!unpack) {
      yield outer;
      return;
    }
    if (depth === MOST_ARCHIVE_DEPTH) {
      throw new InputError(`${outer.path}: nested deeper than the limit of ${MOST_ARCHIVE_DEPTH} layers of archives`);
    }
    try {
      for await (const inner of unpack(outer, allowance, skip)) yield* visit(inner, depth + 1);
    } catch (error) {
      throw cannotRead(outer.path, error);
    }
  }

  return visit(file, 0);
}

function unpackerFor(start: Buffer): Unpacker | undefined {
  const hasAt = (offset: number, magic: string): boolean =>
    start.toString('latin1', offset, offset + magic.length) === magic;
  if (hasAt(0, '\x1f\x8b\x08')) return gunzipped;
  if (hasAt(0, 'PK\x03\x04')) return zipEntries;
  if (hasAt(257, 'ustar\0') || hasAt(257, 'ustar  \0')) return tarEntries;
  return undefined;
}

async function* gunzipped(archive: SavedFile, allowance: Allowance, skip: Skip): AsyncGenerator<SavedFile> {
  async function* inflate(): AsyncGenerator<Buffer> {
    const gunzip = createGunzip({ chunkSize: INFLATE_BYTES });
    pipeline(Readable.from(archive.bytes.chunks()), gunzip, leaveToReader);
    for await (const chunk of gunzip as AsyncIterable<Buffer>) {
      allowance.countInflated(chunk.length);
      yield chunk;
    }
  }

  const bytes = new Bytes(archive.path, inflate());
  try {
    if (await isDamagedStray(bytes)) skip(archive.path, 'a damaged gzip file');
    else yield { ...archive, size: undefined, onDisk: false, bytes };
  } finally {
    await bytes.close();
  }
}

/** A must-gather often holds a gzipped log that was cut short, which is no reason to refuse the rest. */
async function isDamagedStray(bytes: Bytes): Promise<boolean> {
  try {
    await bytes.start(HEAD_BYTES);
    return false;
  } catch (error) {
    const isZlibError = error instanceof Error && codeOf(error.cause)?.startsWith('Z_');
    if (!isZlibError || unpackerFor(bytes.seen) || isOfReadKind(decodeText(bytes.seen))) throw error;
    return true;
  }
}

async function* tarEntries(archive: SavedFile, allowance: Allowance): AsyncGenerator<SavedFile> {
  const { default: tar } = await import('tar-stream');
  let endOfEntry = 0;

  /** The library goes through padding block by block, however much there is. */
  async function* blocks(): AsyncGenerator<Buffer> {
    let offset = 0;
    for await (const chunk of archive.bytes.chunks()) {
      if (offset > endOfEntry + MOST_TAR_GAP_BYTES) {
        throw new Error(`it is over the limit of ${MOST_TAR_GAP_BYTES / 2 ** 20} MiB of padding`);
      }
      offset += chunk.length;
      yield chunk;
    }
  }

  const entries = tar.extract();
  pipeline(Readable.from(blocks(), { highWaterMark: 1 }), entries as unknown as NodeJS.WritableStream, leaveToReader);
  for await (const entry of entries) {
    const { name, type, size, mtime } = entry.header;
    endOfEntry = entry.offset + size;
    allowance.countEntries(1);
    allowance.countDeclared(size);
    // Neither a link nor a folder has content, and a link's target is an entry too.
    if (size === 0 || type === 'directory') continue;
    const bytes = new Bytes(archive.path, entry as AsyncIterable<Buffer>);
    const place = placeIn(archive, name);
    if (place) yield { ...place, modifiedAt: mtime.getTime(), size, onDisk: false, bytes };
    await bytes.drain();
  }
}

async function* zipEntries(archive: SavedFile, allowance: Allowance): AsyncGenerator<SavedFile> {
  const { default: yauzl } = await import('yauzl');
  // A zip's index is at its end.
  const zip = archive.onDisk
    ? await yauzl.openPromise(archive.path, { autoClose: false })
    : await yauzl.fromBufferPromise(await readWhole(archive));
  try {
    allowance.countEntries(zip.entryCount);
    const entries: Entry[] = [];
    for await (const entry of zip.eachEntry()) {
      allowance.countDeclared(entry.uncompressedSize);
      if (entry.uncompressedSize > 0) entries.push(entry);
    }
    for (const entry of entries) {
      const place = placeIn(archive, entry.fileName);
      if (!place) continue;
      const bytes = new Bytes(place.path, contentOf(zip, entry));
      const modifiedAt = entry.getLastModDate().getTime();
      try {
        yield { ...place, modifiedAt, size: entry.uncompressedSize, onDisk: false, bytes };
      } finally {
        await bytes.close();
      }
    }
  } finally {
    zip.close();
  }
}

/** yauzl holds an entry to its declared size, and leaves the checksum to its caller. */
async function* contentOf(zip: ZipFile, entry: Entry): AsyncGenerator<Buffer> {
  if (!entry.canDecodeFileData()) throw new Error('it is encrypted, or compressed in an unusual way. Unpack it');
  let checksum = 0;
  for await (const chunk of (await zip.openReadStreamPromise(entry)) as AsyncIterable<Buffer>) {
    checksum = crc32(chunk, checksum);
    yield chunk;
  }
  if (checksum !== entry.crc32) throw new Error('its checksum is wrong');
}

/** Undefined for litter. */
function placeIn(archive: SavedFile, name: string): Pick<SavedFile, 'path' | 'workload'> | undefined {
  const parts = name.split('/').filter((part) => part !== '' && part !== '.');
  if (parts.some(isLitter)) return undefined;
  // An archive wraps its content in any number of folders. A must-gather may hold a namespace named "workloads".
  const at = parts.findIndex((part, index) => part === 'workloads' && parts[index - 1] !== 'namespaces');
  const workload = at < 0 ? undefined : workloadOf(parts.slice(at, -1));
  return { path: [archive.path, ...parts].join('/'), workload: archive.workload ?? workload };
}

/** A failed pipeline destroys its last stream with the error, so whoever reads that stream gets it. */
function leaveToReader(): void {}
