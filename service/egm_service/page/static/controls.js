// Every control, under the API's name for it: its words on the page, and when it applies.

const LIST = ["row", "column", "count"];
const CONTESTS = ["winner", "loser", "first", "second", "outcome", "first_score", "second_score", "first_wins", "second_wins", "draws"];
const COVARIATES = ["covariates", "factors"];
const ANSWERS = ["id", "row", "column", "answer", "count"];

// `rivals` are what Compare tries in a family that has no dimensions.
export const KINDS = {
  egm: { label: "Counts of rows by columns", example: "a crosstab, or species by site", roles: ["id", ...LIST, "layer", ...COVARIATES] },
  categorical: { label: "Answers to questions, or votes", example: "a survey, also one coded 1 to 5", roles: [...ANSWERS, ...COVARIATES] },
  rasch: { label: "Scores on a test", example: "right and wrong answers (Rasch)", roles: ANSWERS, rivals: { discriminations: [false, true] } },
  bradley_terry: {
    label: "Wins and losses", example: "matches, preferences or rankings (Bradley-Terry)", roles: [...CONTESTS, "id", ...LIST, ...COVARIATES],
    rivals: { order_effect: [false, true] },
  },
  network: { label: "Ties in a network", example: "an edge list or an adjacency matrix", roles: ["id", ...LIST, ...COVARIATES] },
  quasi_symmetry: { label: "Moves between categories", example: "mobility or migration", roles: ["id", ...LIST] },
  unidiff: {
    label: "One pattern in several layers", example: "countries or years (UNIDIFF)", roles: [...LIST, "layer", ...COVARIATES],
    rivals: { layer_association: ["shared", "scaled"] },
  },
  shepard_luce: { label: "Confusions of stimuli", example: "stimuli by responses", roles: ["id", ...LIST] },
  discriminant: { label: "Measurements and a class", example: "cases to be told apart", roles: ["id", "count", ...COVARIATES] },
  wordfish: {
    label: "Words in documents", example: "texts on one scale (Wordfish)", roles: ["id", ...LIST],
    rivals: { distribution: ["poisson", "negative_binomial"] },
  },
};

export const ROLES = {
  id: "Row label", row: "Row", column: "Column", count: "Count", layer: "Layer", answer: "Answer",
  winner: "Winner", loser: "Loser", first: "First player", second: "Second player", outcome: "Outcome",
  first_score: "First’s score", second_score: "Second’s score", first_wins: "First’s wins", second_wins: "Second’s wins", draws: "Ties",
  neutral: "Neutral ground", covariates: "Covariate", factors: "Coded covariate", ignore: "Leave out",
};

// The roles that can stand in one file, beside covariates and what is left out.
export const TOGETHER = [
  ["id", "count"], [...LIST, "layer"], ["row", "column", "answer"], ["winner", "loser", "draws", "count"],
  ["first", "second", "outcome", "count"], ["first", "second", "first_score", "second_score", "count"],
  ["first", "second", "first_wins", "second_wins", "draws", "count"],
];

const YES_NO = { true: "yes", false: "no" };
export const isSquare = ({ rows, columns }) => {
  const labels = new Set(rows);
  return 2 * columns.filter((label) => labels.has(label)).length > Math.min(rows.length, columns.length);
};
export const hasLayers = ({ reading }) => Boolean(reading.layer || reading.sheets_as_layers);
export const variablesOf = (reading) => reading.preview.filter(({ role }) => !role).map(({ name }) => name);

// A control has `choices`, is a checkbox with its `ticked` default, or else takes text. "" is the
// service's default. `option` marks those of the request's options, and `more` the seldom needed.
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
  method: { label: "Method", choices: { "": "(to suit the data)", conditional: "conditional", marginal: "marginal", joint: "joint" } },
  discriminations: { label: "Each item has its own slope", ticked: false },
  edges: { label: "An edge is", choices: { "": "(as the data show)", count: "a count", binary: "present or absent" } },
  directed: { label: "Edges have a direction", choices: { "": "(as the data show)", ...YES_NO } },
  node_effects: { label: "Allow for each node’s popularity", ticked: true },
  target: {
    label: "The class",
    choices: (table) => Object.fromEntries([["", "(the last column)"], ...(table ? variablesOf(table.reading) : []).map((name) => [name, name])]),
  },
  distribution: { label: "Counts vary", usual: "poisson", applies: (_, { edges }) => edges !== "binary", choices: { "": "by chance (Poisson)", negative_binomial: "in clumps (negative binomial)" } },
  standard_errors: {
    label: "Uncertainty", option: true,
    choices: { "": "None", asymptotic: "From the formula (quick)", robust: "Robust (sandwich)", bootstrap: "By simulation (bootstrap)", jackknife: "By leaving out counts (jackknife)" },
  },
  clusters: {
    label: "Cells may be dependent within", option: true, applies: ({ reading }, form) => form.standard_errors === "robust" && reading.row && reading.covariates.length,
    choices: { "": "nothing", pair: "a pair", unordered_pair: "a pair, in either order", row: "a row", column: "a column", layer: "a layer" },
  },
  row_effects: { label: "Allow for each row’s total", ticked: true, more: true },
  column_effects: { label: "Allow for each column’s total", ticked: true, more: true },
  tied_effects: { label: "A row and its column have one total", ticked: false, more: true, applies: isSquare },
  two_mode: { label: "Two kinds of node", more: true, choices: { "": "(as the data show)", ...YES_NO } },
  estimator: {
    label: "Estimator", option: true, more: true, usual: "auto",
    choices: { "": "(to suit the data)", maximum_likelihood: "maximum likelihood", penalized: "penalised", marginal: "marginal" },
  },
  penalty: { label: "Penalty", option: true, more: true, number: true, usual: "auto", hint: "automatic" },
  starts: { label: "Starts", option: true, more: true, number: true, usual: "auto", hint: "automatic" },
  max_iterations: { label: "Most iterations", option: true, more: true, number: true, usual: "2000", hint: "2000" },
  time_limit: { label: "Time limit in seconds", option: true, more: true, number: true, hint: "none" },
};

const isText = (reading) => reading.format === "text";
const hasColumns = (reading) => reading.preview.length > 0;
const hasOutcomes = (reading) => reading.outcome;

// `several` takes one value to a line. `applies` is given the reading, if there is one.
export const READING = {
  layout: {
    label: "Each line holds", applies: hasColumns,
    choices: { wide: "a row of counts", long: "a row, a column and a count", pairs: "a pair, counted once", records: "answers", contests: "a contest", rankings: "a ranking" },
  },
  header: { label: "The first line is a header", choices: YES_NO, applies: hasColumns },
  row_labels: { label: "The rows have labels", choices: YES_NO, applies: hasColumns },
  transpose: { label: "Exchange rows and columns", choices: YES_NO },
  first_won: { label: "Outcomes in which the first won", several: true, applies: hasOutcomes },
  second_won: { label: "Outcomes in which the second won", several: true, applies: hasOutcomes },
  tie: { label: "Outcomes that are ties", several: true, applies: hasOutcomes },
  missing: { label: "Values that mean missing", several: true },
  not_missing: { label: "Values that only look missing", several: true },
  where: { label: "Only the lines where", several: true, hint: "year=2024" },
  blank: { label: "An empty cell is", choices: { zero: "zero", missing: "missing" }, applies: hasColumns },
  absent: { label: "A cell that is not listed is", choices: { zero: "zero", missing: "missing" }, applies: (reading) => reading.absent },
  totals: { label: "Totals are", choices: { drop: "dropped", keep: "kept" }, applies: hasColumns },
  nodes: { label: "Nodes with no edge", several: true, applies: (reading) => reading.family === "network" },
  delimiter: { label: "Fields are parted by", choices: { ",": "commas", ";": "semicolons", "\t": "tabs", " ": "spaces", "|": "bars" }, applies: isText },
  decimal: { label: "Decimal mark", choices: { point: "point", comma: "comma" }, applies: hasColumns },
  encoding: { label: "Encoding", applies: isText },
  sheet: { label: "Sheet", applies: (reading) => reading.format === "xlsx" },
  sheets_as_layers: { label: "Each sheet is a layer", choices: YES_NO, applies: (reading) => reading.format === "xlsx" },
  matrix: { label: "Matrix of counts", applies: (reading) => reading.format === "h5ad" },
};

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
  lsat6: ["Answers on a test", { family: "rasch" }],
  iris: ["Iris measurements", { family: "discriminant" }],
};

export const PICTURES = {
  map: ["Map", "A chart of the estimates"],
  history: ["History", "Paths through time, with confidence bands"],
  ranking: ["Ranking", "The abilities in order"],
  wright: ["Persons and items", "The persons’ abilities above the items’ difficulties"],
  items: ["Item curves", "Each item’s chance of each answer"],
  information: ["Information", "The test’s information and standard error at each ability"],
  layers: ["Layers", "The strength of each layer"],
  network: ["Network", "The network with its edges"],
  skew: ["Skew plane", "The skew plane"],
  residuals: ["Residuals", "A heat map of the residuals"],
  penalty: ["Penalty", "The held-out deviance at each penalty"],
  trace: ["Convergence", "The deviance at each iteration and of each start"],
};

/** A name from the address or a message may be `constructor`. */
export const lookUp = (table, name) => (Object.hasOwn(table, name) ? table[name] : undefined);
