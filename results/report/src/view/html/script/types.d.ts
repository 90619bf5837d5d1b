// The data that the Rust files beside this folder write, and the forms that the script gives it.

/** A short column is a list. A long one is text: variable-length integers, deflated, in base64. */
type Packed = (number | null)[] | string;
type Measure = "time" | "bytes" | "count";
/** The lists that a selection can be narrowed by. */
type Facet = "action" | "unit" | "file";
/** Amounts by index, for one result or for base and new. NaN is not measured. */
type Series = Float64Array[];

interface Page {
  title: string;
  tone: string;
  /** In a comparison, the change in the whole compile, as a sentence for each metric. */
  totals: string[];
  errors: string[];
  warnings: string[];
  notes: string[];
  sources: Source[];
  /** The selectors of `report --select`, outside of which the page has no data. */
  scope: string[];
  metrics: Metric[];
  actions: Action[];
  units: string[];
  files: string[];
  sides: PackedRows[];
  profiles: PackedProfile[];
  /** In the order of the table of `diff`. It is null if the results cannot be judged. */
  failures: Failure[] | null;
  /** By metric, the actions whose own change the spread between runs explains. */
  noise: Record<string, number[]>;
  findings: string[];
  reproducers: Reproducer[];
}

interface Source {
  label: string;
  command: string[];
  folders: string[];
  /** The value of `--unit`. */
  unitKind: string | null;
  facts: [string, string][];
}

interface Metric {
  name: string;
  measure: Measure;
  isPeak: boolean;
  /** Whether any amount is a fault of the compiler, such as a leak. */
  isFault: boolean;
  /** Whether it counts runs, skips or repeats, which every row has. */
  isCounter: boolean;
  /** Whether its stacks can explain a change in a time. */
  isTimeSamples: boolean;
  isInputSize: boolean;
  rerun: Rerun | null;
  /** Whether an action's amount holds those of the actions inside, with no way to take them out. */
  overlaps: boolean;
  /** Indices of columns. `own` leaves out nested actions where that is known, and else is `total`. */
  own: number;
  total: number;
  doubts: number;
  /** The amount that is 100%, and what it is. */
  whole: [number, string] | null;
}

/** How `actprof run` measures something: each selector follows the flag once for each suffix. */
interface Rerun {
  flag: string;
  suffixes: string[];
  settings: string[];
}

interface Action {
  kind: string;
  name: string;
  aliases: string[];
}

type PackedRows = Record<Facet, Packed> & { columns: Packed[] };
/** One for each action, unit and file. */
type Rows = Record<Facet, Int32Array> & { columns: Float64Array[] };

interface NativeFunction {
  name: string;
  short: string;
  binary: string;
  file: string | null;
  line: number | null;
  inlined: boolean;
  /** A utility is an allocator, a container or the like. */
  role: "own" | "unnamed" | "utility";
}

interface PackedProfile {
  metric: string;
  hasCallers: boolean;
  /** Whether all but the innermost function of each stack is an estimate. */
  isEstimated: boolean;
  notes: string[];
  /** Many are JSON, deflated, in base64. */
  functions: NativeFunction[] | string;
  /** The tree of all stacks. Node 0 is the root, and a parent comes before its children. */
  parent: Packed;
  /** The index of a node's function, or the complement of its action's. */
  label: Packed;
  sides: Record<keyof Stacks, Packed>[];
  calls: Record<keyof Calls, Packed>[];
  /** It is null unless the page was made with --with-source. */
  source:
    | (Record<"function" | "line" | "own", Packed> & {
        texts: SourceText[] | string;
        stacks: Record<keyof Stacks, Packed>;
      })
    | null;
}

/** How often one function called another, in the actions of a node. */
interface Calls {
  node: Int32Array;
  caller: Int32Array;
  callee: Int32Array;
  count: Float64Array;
}

interface SourceText {
  function: number;
  file: string;
  /** Whether the file was changed after the run. */
  isNewer: boolean;
  lines: [number, string][];
}

/** For each line and place, what ran in and under the line, and what ran in it. */
interface Lines {
  texts: SourceText[];
  stacks: Stacks;
  function: Int32Array;
  line: Int32Array;
  own: Float64Array;
}

interface Stacks {
  node: Int32Array;
  unit: Int32Array;
  file: Int32Array;
  value: Float64Array;
}

interface Failure {
  metric: string;
  /** Whether the limit is on the part that leaves out nested actions. */
  isOwn: boolean;
  action: number;
  /** It is null where the action's total is over its limit. */
  unit: number | null;
  limit: string;
}

interface Reproducer {
  action: number;
  unit: number;
  folder: string;
  files: string[];
}

/** What is selected. An index of -1 picks nothing. */
interface Choice {
  metric: Metric;
  selectors: string[];
  action: number;
  unit: number;
  file: number;
  /** An index into the functions of the metric's profile. */
  symbol: number;
}

interface Column {
  title: string;
  /** What the rows are sorted by. */
  value(id: number): number;
  /** What they are sorted by before that, the highest first. */
  group?(id: number): number;
  text(id: number): string;
  tone?(id: number): string;
  /** Whether it may be left out where there is no room. */
  isOptional?: boolean;
}

/** What a list shows. */
interface Listing {
  ids: number[];
  picked: number;
  caption: string;
  columns: Column[];
  /** The column that gives the first order and the bars. */
  lead: Column;
  name(id: number): string;
  wholeName?(id: number): string;
  aside?(id: number): string;
  marks?(id: number): string[];
  /** Rows that come first until the reader sorts. */
  isUrgent?(id: number): boolean;
}

interface Uint8ArrayConstructor {
  /** Browsers have it since 2025. */
  fromBase64?(text: string): Uint8Array<ArrayBuffer>;
}
