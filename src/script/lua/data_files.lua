-- Tensors from CSV and .npy files.
local sb, core = ...
local check = core.check

local function check_path(what, path)
  return check.that(type(path) == "string", what, "the path", "a string", path)
end

sb.data.npy = core.export(function(path, options)
  local dtype = core.options("npy", options, { dtype = core.none }).dtype
  local array = core.read_npy(check_path("npy", path))
  return dtype and core.as_dtype(array, dtype) or array
end)

local function check_column(column)
  local valid = type(column) == "string" or (type(column) == "number" and math.tointeger(column))
  return check.that(valid, "csv", "a column", "a name or a position", column)
end

local function chosen_columns(options)
  if options.column and options.columns then
    core.fail("csv: give column or columns, not both")
  end
  local columns = options.columns and check.list("csv", "columns", options.columns, "names or positions")
    or { options.column }
  for _, column in ipairs(columns) do
    check_column(column)
  end
  return columns
end

local function category_list(categories)
  local list = {}
  check.that(core.kind(categories) == "table", "csv", "categories", "a list of words for each column", categories)
  for column, words in pairs(categories) do
    for _, word in ipairs(check.list("csv", "a column's categories", words, "words")) do
      check.that(type(word) == "string", "csv", "a category", "a string", word)
    end
    list[#list + 1] = { column = check_column(column), words = words }
  end
  return list
end

local function check_dialect(options)
  local delimiter = options.delimiter
  check.that(delimiter == nil or (type(delimiter) == "string" and delimiter:find("^[\t -/:-~]$") and delimiter ~= '"'),
    "csv", "delimiter", "one character, and no digit or quote", delimiter)
  check.one_of("csv", "decimal", options.decimal or ".", { ".", "," })
  check.boolean("csv", "header", options.header or false)
  check.integer("csv", "skip", options.skip, 0)
  check.integer("csv", "skip_footer", options.skip_footer, 0)
end

sb.data.csv = core.export(function(path, options)
  local none = core.none
  options = core.options("csv", options, { columns = none, column = none, dtype = "float32", missing = "error",
    categories = {}, delimiter = none, decimal = none, header = none, skip = 0, skip_footer = 0 })
  check_dialect(options)
  options.columns, options.categories = chosen_columns(options), category_list(options.categories)
  local missing = options.missing == "nan" and 0 / 0 or options.missing
  options.missing = check.that(type(missing) == "number" or missing == "error" or missing == "drop", "csv", "missing",
    "'error', 'drop', 'nan' or a number", missing)
  local values, names = core.read_csv(check_path("csv", path), options)
  return options.column and sb.reshape(values, { -1 }) or values, names
end)
