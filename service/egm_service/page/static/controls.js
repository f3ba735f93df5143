// Every control, under the API's name for it: its words on the page, and when it applies.

const LIST = ["row", "column", "count", "by"];
const COUNTS = ["counts", "id", ...LIST];
const CONTESTS = ["winner", "loser", "first", "second", "outcome", "first_score", "second_score", "first_wins", "second_wins", "draws", "neutral"];
const COVARIATES = ["covariates", "factors", "log_covariates"];
const ANSWERS = ["answers", "id", ...LIST, "answer", "case_weight", "group", "time", ...COVARIATES];

// A kind is a family, or else a `family` and the options with which to `read` its file.
// `rivals` are what Compare tries in a family that has no dimensions.
export const KINDS = {
  egm: { label: "Counts of rows by columns", example: "a crosstab, or species by site", roles: [...COUNTS, "layer", "time", ...COVARIATES] },
  categorical: { label: "Answers to questions, or votes", example: "a survey, also one coded 1 to 5", roles: [...ANSWERS, "ticked"] },
  rasch: { label: "Scores on a test", example: "right and wrong answers (Rasch)", roles: ANSWERS, rivals: { discriminations: [false, true] } },
  bradley_terry: {
    label: "Wins and losses", example: "matches or preferences (Bradley-Terry)", roles: [...CONTESTS, ...COUNTS, "ranked", "case_weight", "time", ...COVARIATES],
    rivals: { order_effect: [false, true] },
  },
  rankings: {
    label: "Rankings", example: "items from best to worst, or their ranks (Plackett-Luce)", family: "bradley_terry", read: { layout: "rankings" },
    roles: ["ranked", "id", "count", "by", "case_weight", "time"],
  },
  network: { label: "Ties in a network", example: "an edge list or an adjacency matrix", roles: [...COUNTS, ...COVARIATES] },
  two_mode: {
    label: "Who took part in what", example: "people by events (a two-mode network)", family: "network", read: { two_mode: true },
    roles: [...COUNTS, ...COVARIATES],
  },
  quasi_symmetry: { label: "Moves between categories", example: "mobility or migration", roles: [...COUNTS, ...COVARIATES] },
  unidiff: {
    label: "One pattern in several layers", example: "countries or years (UNIDIFF)", roles: [...LIST, "layer", ...COVARIATES],
    rivals: { layer_association: ["shared", "scaled"] },
  },
  shepard_luce: { label: "Confusions of stimuli", example: "stimuli by responses", roles: [...COUNTS, ...COVARIATES] },
  discriminant: { label: "Measurements and a class", example: "cases to be told apart", roles: ["answers", "id", "count", "by", "case_weight", ...COVARIATES] },
  wordfish: {
    label: "Words in documents", example: "texts on one scale (Wordfish)", roles: [...COUNTS, "time", ...COVARIATES],
    rivals: { distribution: ["poisson", "negative_binomial"] },
  },
};

export const ROLES = {
  counts: "Table column", answers: "Variable", ranked: "Ranked item",
  id: "Row label", row: "Row", column: "Column", count: "Count", layer: "Layer", by: "A fit for each", answer: "Answer",
  winner: "Winner", loser: "Loser", first: "First player", second: "Second player", outcome: "Outcome",
  first_score: "First’s score", second_score: "Second’s score", first_wins: "First’s wins", second_wins: "Second’s wins", draws: "Ties",
  case_weight: "Sampling weight", group: "Group", time: "Time", neutral: "Neutral ground", ticked: "Ticked boxes",
  covariates: "Covariate", factors: "Coded covariate", log_covariates: "Covariate, as its log", ignore: "Leave out",
};

const YES_NO = { true: "yes", false: "no" };
export const isSquare = ({ rows, columns }) => {
  const labels = new Set(rows);
  return 2 * columns.filter((label) => labels.has(label)).length > Math.min(rows.length, columns.length);
};
export const hasLayers = ({ reading }) => Boolean(reading.layer || reading.sheets_as_layers);
export const variablesOf = (reading) => reading.preview.filter(({ role }) => !role).map(({ name }) => name);

const hasTime = ({ reading }) => reading.time;
const hasMap = (_, { family, dimensions }) => dimensions !== "0" && !["bradley_terry", "rankings", "rasch", "unidiff"].includes(family);
const isOfCases = (_, { family }) => ["rasch", "categorical"].includes(family);

// A control has `choices`, is a checkbox with its `ticked` default, or else takes text. "" is the
// service's default. `part` is where it goes in a request, if not in the model. `more` marks the seldom needed.
export const MODEL = {
  dimensions: { label: "Dimensions", number: true, hint: "the model’s default" },
  geometry: {
    label: "Things go together when they",
    choices: { "": "(the model’s default)", inner_product: "lie in the same direction", distance: "are close, fading slowly", squared_distance: "are close, fading fast" },
  },
  layer_association: {
    label: "Across the layers", usual: "scaled", applies: hasLayers,
    choices: (_, { family }) => ({ "": "the strength differs", shared: "nothing differs", ...(family !== "unidiff" && { separate: "each has its own map" }) }),
  },
  tied_coordinates: { label: "Rows and columns are the same things", ticked: false, applies: isSquare },
  diagonal: { label: "Cells on the diagonal", usual: "include", applies: isSquare, choices: { "": "are like any other", free: "get their own parameters", exclude: "are left out" } },
  skew: { label: "Flows go round in a circle", ticked: false, applies: (table, form) => isSquare(table) && !hasLayers(table) && (form.family !== "egm" || form.tied_coordinates === "true") },
  order_effect: { label: "Being first, or at home, is an advantage", ticked: false, applies: ({ reading }) => reading.first },
  ties: { label: "A tie counts as", usual: "half", applies: ({ reading }) => reading.first || reading.draws, choices: { "": "half a win each", davidson: "an outcome of its own (Davidson)" } },
  drift: { label: "Drift in a year, or a unit of time", number: true, usual: "auto", hint: "chosen from the data", applies: hasTime },
  backtest_from: { label: "Test forecasts from this time on", part: "options", number: true, keys: "text", hint: "no test", applies: ({ reading }) => reading.time && reading.layout === "contests" },
  ordered: { label: "The answers are in order, as on a rating scale", ticked: false },
  rotation: { label: "The factors", usual: "oblimin", applies: (_, form) => form.ordered, choices: { "": "may be correlated (oblimin)", varimax: "are uncorrelated (varimax)", none: "are not rotated" } },
  method: { label: "Method", choices: { "": "(to suit the data)", conditional: "conditional", marginal: "marginal", joint: "joint" } },
  discriminations: { label: "Each item has its own slope", ticked: false },
  split: {
    label: "Test whether the items work alike",
    choices: (table) => ({ "": "no test", ...((!table || table.reading.group) && { groups: "in the groups" }), median: "below and above the median score", mean: "below and above the mean score" }),
  },
  edges: { label: "An edge is", choices: { "": "(as the data show)", count: "a count", binary: "present or absent" } },
  directed: { label: "Edges have a direction", applies: (_, { family }) => family !== "two_mode", choices: { "": "(as the data show)", ...YES_NO } },
  node_effects: { label: "Allow for each node’s popularity", ticked: true },
  target: {
    label: "The class",
    choices: (table) => Object.fromEntries([["", "(the last column)"], ...(table ? variablesOf(table.reading) : []).map((name) => [name, name])]),
  },
  distribution: { label: "Counts vary", usual: "poisson", applies: (_, { edges }) => edges !== "binary", choices: { "": "by chance (Poisson)", negative_binomial: "in clumps (negative binomial)" } },
  align: { label: "Turn the parts’ maps to match", part: "batch", ticked: false, applies: (table, form) => table.parts && hasMap(table, form) },
  standard_errors: {
    label: "Uncertainty", part: "options",
    choices: { "": "None", asymptotic: "From the formula (quick)", robust: "Robust (sandwich)", bootstrap: "By simulation (bootstrap)", jackknife: "By leaving out counts (jackknife)" },
  },
  clusters: {
    label: "Cells may be dependent within", part: "options", applies: ({ reading }, form) => form.standard_errors === "robust" && reading.row && reading.covariates.length,
    choices: { "": "nothing", pair: "a pair", unordered_pair: "a pair, in either order", row: "a row", column: "a column", layer: "a layer" },
  },
  row_effects: { label: "Allow for each row’s total", ticked: true, more: true },
  column_effects: { label: "Allow for each column’s total", ticked: true, more: true },
  tied_effects: { label: "A row and its column have one total", ticked: false, more: true, applies: isSquare },
  two_mode: { label: "Two kinds of node", more: true, choices: { "": "(as the data show)", ...YES_NO } },
  row_points: {
    label: "A case’s point is", more: true, applies: ({ reading }) => reading.covariates.length,
    choices: { "": "(to suit the estimator)", drawn: "near what its covariates give", exact: "just what its covariates give" },
  },
  confidence: { label: "Level of the intervals", part: "options", more: true, number: true, usual: "0.95", hint: "0.95" },
  replicates: { label: "Simulated tables", part: "options", more: true, number: true, usual: "200", hint: "200", applies: (_, form) => form.standard_errors === "bootstrap" },
  permutations: { label: "Permutations in a test", part: "options", more: true, number: true, usual: "999", hint: "999", applies: ({ reading }) => reading.covariates.length && reading.layout === "wide" },
  plausible_values: { label: "Plausible values for each case", part: "options", more: true, number: true, usual: "0", hint: "0", applies: isOfCases },
  weighting: { label: "The map is centred", part: "options", more: true, usual: "marginal", applies: hasMap, choices: { "": "by the totals", uniform: "with equal weights" } },
  estimator: {
    label: "Estimator", part: "options", more: true, usual: "auto",
    choices: { "": "(to suit the data)", maximum_likelihood: "maximum likelihood", penalized: "penalised", marginal: "marginal" },
  },
  penalty: { label: "Penalty", part: "options", more: true, number: true, usual: "auto", hint: "automatic" },
  starts: { label: "Starts", part: "options", more: true, number: true, usual: "auto", hint: "automatic" },
  seed: { label: "Seed", part: "options", more: true, number: true, usual: "0", hint: "0" },
  max_iterations: { label: "Most iterations", part: "options", more: true, number: true, usual: "2000", hint: "2000" },
  time_limit: { label: "Time limit in seconds", part: "options", more: true, number: true, hint: "none" },
};

// The settings that only other clients give. A message may name them, and a refit keeps them.
export const UNSHOWN = {
  main_effect: "The overall level", dispersion: "Theta", row_blocks: "Blocks of rows", column_blocks: "Blocks of columns",
  fixed_coordinates: "Fixed points", fixed_effects: "Fixed effects", offsets: "Offsets", fitted_edges: "Fitted edges",
  pattern: "Items’ dimensions", anchors: "Anchored items", reverse: "Reversed items", bias_correction: "Correction for bias",
  unlisted: "Answers that are not listed", forms: "A law for each form", threads: "Threads", sampling: "Fixed totals",
  overdispersion: "Allowance for clumping", folds: "Folds", nested: "Fewer dimensions first", positive_labels: "Directions of the axes",
};

const isText = (reading) => reading.format === "text";
const hasColumns = (reading) => reading.preview.length > 0;
const hasAnswers = (reading) => reading.layout === "records";
const isWorkbook = (reading) => reading.sheet || reading.sheets_as_layers;
const hasOutcomes = (reading) => reading.outcome;

/** A refusal names the other sheets among its remedies. */
function sheetsOf({ reading, refusal }) {
  const others = (refusal?.doubts ?? []).flatMap(({ remedies }) => remedies.map(({ sheet }) => sheet));
  return reading?.sheets ?? others.filter(Boolean);
}

// `several` takes one value to a line. `applies` is given the reading, if there is one.
// A control with `choices` or `among` is a menu; `among` is given the source.
export const READING = {
  layout: {
    label: "Each line holds", applies: hasColumns,
    choices: { wide: "a row of counts", long: "a row, a column and a count", pairs: "a pair, counted once", records: "answers", contests: "a contest", rankings: "a ranking" },
  },
  header: { label: "The first line is a header", choices: YES_NO, applies: hasColumns },
  header_lines: { label: "Lines of names", choices: { 1: "one", 2: "two" }, applies: (reading) => reading.header },
  row_labels: { label: "The rows have labels", choices: YES_NO, applies: hasColumns },
  transpose: { label: "Exchange rows and columns", choices: YES_NO },
  first_won: { label: "Outcomes in which the first won", several: true, applies: hasOutcomes },
  second_won: { label: "Outcomes in which the second won", several: true, applies: hasOutcomes },
  tie: { label: "Outcomes that are ties", several: true, applies: hasOutcomes },
  date_format: { label: "Dates are written", choices: { day_first: "day first", month_first: "month first" }, applies: (reading) => reading.time },
  answer_order: { label: "The answers, from lowest to highest", several: true, applies: hasAnswers },
  recode: { label: "Answers to change", several: true, hint: "1..3=low", applies: hasAnswers },
  unranked: { label: "Items that a ranking leaves out", choices: { absent: "took no part", last: "share the last place" }, applies: (reading) => reading.layout === "rankings" },
  skip_incomplete: { label: "Skip lines that lack a covariate, weight or group", choices: YES_NO, applies: (reading) => reading.covariates.length || reading.case_weight || reading.group },
  skip_self_pairs: { label: "Skip lines that pair a label with itself", choices: YES_NO, applies: (reading) => reading.layout === "contests" || reading.family === "network" },
  taxon_rank: { label: "Rank at which lineages are read", hint: "genus", applies: (reading) => reading.format === "biom" || reading.taxon_rank },
  two_mode: { label: "Two kinds of node", choices: YES_NO, applies: (reading) => reading.family === "network" },
  missing: { label: "Values that mean missing", several: true },
  not_missing: { label: "Values that only look missing", several: true },
  where: { label: "Only the lines where", several: true, hint: "year=2024" },
  blank: { label: "An empty cell is", choices: { zero: "zero", missing: "missing" }, applies: hasColumns },
  absent: { label: "A cell that is not listed is", choices: { zero: "zero", missing: "missing" }, applies: (reading) => reading.absent },
  totals: { label: "Totals are", choices: { drop: "dropped", keep: "kept" }, applies: hasColumns },
  nodes: { label: "Nodes with no edge", several: true, applies: (reading) => reading.family === "network" },
  delimiter: { label: "Fields are parted by", choices: { ",": "commas", ";": "semicolons", "\t": "tabs", " ": "spaces", "|": "bars" }, applies: isText },
  decimal: { label: "Decimal mark", choices: { point: "point", comma: "comma" }, applies: hasColumns },
  encoding: { label: "Encoding", applies: (reading) => ["text", "spss", "stata"].includes(reading.format) },
  sheet: { label: "Sheet", among: sheetsOf, applies: isWorkbook },
  sheets_as_layers: { label: "Each sheet is a layer", choices: YES_NO, applies: isWorkbook },
  matrix: { label: "Matrix of counts", applies: (reading) => reading.format === "h5ad" },
};

// Each has its words, its form, and perhaps what is said of its file.
export const EXAMPLES = {
  caith: ["Eye colour by hair colour", {}],
  friend: ["Friendship between occupations", { tied_coordinates: true, diagonal: "free" }],
  mental_health: ["Mental health by status", { dimensions: 1, standard_errors: "asymptotic" }],
  author: ["Letters in twelve novels", {}],
  us_mobility_layers: ["Mobility in two surveys", { family: "unidiff", diagonal: "free", standard_errors: "asymptotic" }],
  karate: ["Ties in a karate club", { family: "network", edges: "binary", directed: false, node_effects: false }],
  senate109_first40: ["Votes in the US Senate", { family: "categorical" }],
  wg93: ["Opinions on science", { family: "categorical" }],
  baseball: ["Baseball wins", { family: "bradley_terry", standard_errors: "asymptotic" }],
  baseball_games: ["Baseball games, home and away", { family: "bradley_terry", order_effect: true, standard_errors: "asymptotic" }],
  south_america: ["Football through the years", { family: "bradley_terry", order_effect: true, ties: "davidson" }, { time: "date" }],
  bfi: ["Personality, by sex and age", { family: "categorical", ordered: true, dimensions: 2 }, { group: "female", covariates: ["age", "noise"] }],
  lsat6: ["Answers on a test", { family: "rasch" }],
  iris: ["Iris measurements", { family: "discriminant" }],
};

/** A name from the address or a message may be `constructor`. */
export const lookUp = (table, name) => (Object.hasOwn(table, name) ? table[name] : undefined);
