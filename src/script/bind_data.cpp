// Tensors from files. The library has checked the options.
#include "src/data/csv_reader.h"
#include "src/data/npy.h"
#include "src/script/binding.h"
#include "src/script/readable_path.h"

namespace samebits::script {
namespace {

// Calls `visit` with each item of a list on top of the stack.
template <class Visit>
void for_each_item(lua_State* lua, int list, Visit visit) {
  for (lua_Integer i = 1; i <= static_cast<lua_Integer>(lua_rawlen(lua, list)); ++i, lua_pop(lua, 1)) {
    lua_rawgeti(lua, list, i);
    visit(lua_gettop(lua));
  }
}

data::Column to_column(lua_State* lua, int index) {
  if (lua_type(lua, index) == LUA_TNUMBER) return std::int64_t{lua_tointeger(lua, index)};
  return to_string(lua, index);
}

data::CsvOptions to_csv_options(lua_State* lua, int table) {
  data::CsvOptions options;
  for_each_item(lua, Field(lua, table, "columns").index(),
                [&](int column) { options.columns.push_back(to_column(lua, column)); });
  for_each_item(lua, Field(lua, table, "categories").index(), [&](int entry) {
    std::vector<std::string>& words = options.categories[to_column(lua, Field(lua, entry, "column").index())];
    for_each_item(lua, Field(lua, entry, "words").index(), [&](int word) { words.push_back(to_string(lua, word)); });
  });
  options.dtype = check_dtype(lua, Field(lua, table, "dtype").index());
  options.skip = Field(lua, table, "skip").integer();
  options.skip_footer = Field(lua, table, "skip_footer").integer();
  if (const Field missing(lua, table, "missing"); lua_type(lua, missing.index()) == LUA_TNUMBER) {
    options.missing = data::Missing::fill;
    options.fill = lua_tonumber(lua, missing.index());
  } else if (missing.text() == "drop") {
    options.missing = data::Missing::drop_row;
  }
  if (const Field delimiter(lua, table, "delimiter"); delimiter) options.delimiter = delimiter.text().front();
  if (const Field decimal(lua, table, "decimal"); decimal) options.decimal = decimal.text().front();
  if (const Field header(lua, table, "header"); header) options.header = header.boolean();
  return options;
}

// read_csv(path, options) gives the values and the columns' names.
int read_csv(lua_State* lua, Host& host) {
  const data::CsvTable table = data::read_csv(readable_path(host.options, to_string(lua, 1)), to_csv_options(lua, 2));
  push_tensor(lua, host.data(lua, table.values));
  lua_newtable(lua);
  lua_Integer position = 0;
  for (const std::string& name : table.names) {
    push_string(lua, name);
    lua_rawseti(lua, -2, ++position);
  }
  return 2;
}

int read_npy(lua_State* lua, Host& host) {
  push_tensor(lua, host.data(lua, data::read_npy(readable_path(host.options, to_string(lua, 1)))));
  return 1;
}

}  // namespace

void bind_data(lua_State* lua) {
  static constexpr luaL_Reg kFunctions[] = {
      {"read_csv", guarded<read_csv>}, {"read_npy", guarded<read_npy>}, {nullptr, nullptr}};
  luaL_setfuncs(lua, kFunctions, 0);
}

}  // namespace samebits::script
