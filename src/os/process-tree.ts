import { isSameProcess, type ProcessIdentity, toProcessIdentity } from './process-identity.js';
import type { ProcessRow } from './process-table.js';

/**
 * Holds the comma-separated ids of the trees that contain a process. Nothing else identifies the origin of a command
 * whose parent has exited. dsh passes this variable to its commands.
 */
export const TREE_VARIABLE = 'HNX_PROCESS_TREE';

/** The delay between EOF and SIGTERM. A signal during dsh's shutdown makes it exit without flushing its log. */
export const SHUTDOWN_REQUEST_INTERVAL_MS = 1000;

export function getProcessVariable({ environment }: ProcessRow, name: string): string | undefined {
  return new RegExp(`(?:^| )${name}=(\\S*)`).exec(environment)?.[1];
}

/** One read of the process table, indexed so that listing a tree is linear in the size of that tree. */
export class ProcessSnapshot {
  readonly byPid = new Map<number, ProcessRow>();
  readonly #rowsByRelation = new Map<string, ProcessRow[]>();

  constructor(rows: ProcessRow[]) {
    for (const row of rows) {
      this.byPid.set(row.pid, row);
      const treeIds = getProcessVariable(row, TREE_VARIABLE)?.split(',') ?? [];
      for (const key of [
        `parent ${row.parent}`,
        `group ${row.group}`,
        ...treeIds.map((treeId) => `tree ${treeId}`),
      ]) {
        const relatedRows = this.#rowsByRelation.get(key);
        if (relatedRows) relatedRows.push(row);
        else this.#rowsByRelation.set(key, [row]);
      }
    }
  }

  findRelated(relation: 'parent' | 'group' | 'tree', value: number | string): ProcessRow[] {
    return this.#rowsByRelation.get(`${relation} ${value}`) ?? [];
  }

  findProcess(identity: ProcessIdentity): ProcessRow | undefined {
    const row = this.byPid.get(identity.pid);
    return isSameProcess(identity, row) ? row : undefined;
  }
}

/** A spawned process and its descendants. Descendants are cached, so they remain tracked after their parent exits. */
export class ProcessTree {
  #knownMembers: ProcessIdentity[] = [];

  constructor(readonly treeId: string | undefined) {}

  add(...members: ProcessIdentity[]): this {
    this.#knownMembers.push(...members);
    return this;
  }

  listMembers(snapshot: ProcessSnapshot): ProcessRow[] {
    const members = new Set(this.#knownMembers.flatMap((identity) => snapshot.findProcess(identity) ?? []));
    const taggedRows = new Set(this.treeId ? snapshot.findRelated('tree', this.treeId) : []);
    for (const row of taggedRows) {
      // A command can pass its environment to an unrelated running program, as `code .` does to the editor.
      const leader = snapshot.byPid.get(row.group ?? row.pid);
      if (!leader || taggedRows.has(leader)) members.add(row);
    }
    // A Set iterator also visits the items that are added during iteration.
    for (const { pid, startedAt } of members) {
      for (const row of [...snapshot.findRelated('parent', pid), ...snapshot.findRelated('group', pid)]) {
        // Windows retains the pid of an exited parent, which a member may have reused.
        if (row.startedAt >= startedAt) members.add(row);
      }
    }
    this.#knownMembers = [...members].map(toProcessIdentity);
    return [...members];
  }
}
