"""Sizes past which input is refused before anything is allocated for it."""

MAX_LABEL_LENGTH = 1_000
MAX_DIMENSIONS = 50
MAX_STARTS = 1_000
MAX_ITERATIONS = 100_000
MAX_COVARIATES = 500
MAX_RANKED_CELLS = 10_000_000
MAX_CELL_COVARIATES = 100
MAX_SCORE = 100

# Sums and squares of counts within this range stay far from overflow and underflow.
MAX_COUNT = 1e15
MIN_POSITIVE_COUNT = 1e-100
MAX_COVARIATE = 1e100
MAX_TIME = 9e18  # Nanoseconds since 1970 fit, and a whole number stays within 64 bits.
MAX_OFFSET = 100.0
MAX_COORDINATE = 1_000.0

MAX_LABELS = 2_000_000  # On one side.
MAX_STORED_CELLS = 50_000_000  # Those that are not zero; or all that are observed, if listed.
MAX_FIELDS = 50_000_000  # Of a file that has columns.
MAX_DISTINCT_FIELDS = 10_000_000
MAX_GRAPH_PARTS = 1_000_000  # Nodes and edges in GML, GraphML or GEXF: 2 kB each to read.
PARSER_MEMORY_FACTOR = 10  # Of the unpacked size allowed, for a native parser's own process.
MIN_PARSER_BYTES = 1_500_000_000  # Enough for its libraries, and the fullest sheet of an xls.
PARSER_BYTES_A_SECOND = 4_000_000  # Of the unpacked size allowed, which sets its processor time.
MIN_PARSER_SECONDS = 20
MAX_SWEPT_CELLS = 20_000_000_000  # Rows x columns, when absent cells are zeros.
MAX_BLOCK_EFFECTS = 25_000_000
MAX_CURVATURE_ENTRIES = 100_000_000  # Points x (dimensions + 1)^2.
MAX_PERIODS = 10_000  # That are each given as a table.
MAX_BY_COLUMNS = 20  # Each is a name in a batch member's metadata.
MAX_LAYERS = 1_000
MAX_LAYERED_CELLS = 2_000_000  # Layers x rows x columns, zeros included.
MAX_PATTERN_ENTRIES = 10_000_000  # Layers x rows x columns^2, in the unidiff family.
MAX_SKEW_CATEGORIES = 300
MAX_DRAWN_PATHS = 24  # In a picture of a history. Each colour serves a solid and a dashed one.
MAX_SET_COLOURS = 60  # Groups whose colours a picture is given.
MAX_CAPTION_LENGTH = 2_000
MIN_PICTURE_WIDTH = 300  # In pixels. Labels would leave a narrower picture no room for its data.
MAX_PICTURE_WIDTH = 2_400  # A square PNG of this width takes 100 MB to draw.
MAX_SQUARE_REPORT = 2_000  # The side of a full matrix in a result.

MAX_SCORED_CELLS = 20_000  # Numbers for single cells that a result holds for predictions.
MAX_HISTORY = 1_000_000  # Entries. Past that, the times of contests are gathered into steps.
MAX_DRIFT = 1e6
MAX_GROUPS = 200
MAX_SPLIT_GROUPS = 50  # Each costs a fit of its own.
MAX_SPLIT_ENTRIES = 10_000_000  # Groups x the square of the items' parameters.
MAX_SCORE_TABLE_ENTRIES = 2_000_000  # Raw scores x items, over all the forms.
MAX_LAW_COVARIATES = 200  # Of a latent regression.
MAX_PLAUSIBLE_VALUES = 100  # For each row.
MAX_DRAWN_VALUES = 10_000_000  # Rows x plausible values x dimensions.
MIN_PERMUTATIONS = 19  # With fewer, the least p-value is above 5%.
MAX_PERMUTATIONS = 99_999
MAX_REPLICATES = 100_000
MAX_REPLICATE_VALUES = 25_000_000  # Replicates x the estimates in each.
MAX_LISTED_CELLS = 5_000_000  # Observed cells, where resampling or validation must list them all.
MAX_COMPARED_MODELS = 500
MAX_COMPARED_BYTES = 20_000_000  # The models as JSON, once the grid has multiplied them.
