#include "computations.h"

#include <nlohmann/json.hpp>

#include "encoding.h"
#include "tenon/computation.h"

namespace tenon::core {
namespace {

using nlohmann::json;

Datum decode_datum(const json& datum) {
  if (!datum.is_array()) return decode_tensor(datum);
  std::vector<Datum> items;
  for (const json& item : datum) items.push_back(decode_datum(item));
  return Datum::list(items);
}

json encode_datum(const Datum& datum) {
  if (datum.is_tensor()) return encode_tensor(datum.tensor());
  json items = json::array();
  for (const Datum& item : datum.items()) items.push_back(encode_datum(item));
  return items;
}

Computation act(const std::string& action, const std::vector<Computation>& given) {
  if (action == "concatenate") return concatenate_computations(given);
  if (action == "chain") return chain_computations(given);
  return action == "rebuild" ? Computation(given[0].spec(), given[0].type()) : given[0];
}

}  // namespace

json compute(const json& request) {
  std::vector<Computation> given;
  for (const json& hex : request.at("computations")) {
    given.push_back(Computation::parse(from_hex(hex)));
  }
  const Computation made = act(request.at("action"), given);
  json reply{{"type", to_string(made.type())},
             {"bytes", encode_tensor(Tensor::scalar(made.serialize()))},
             {"results", json::array()}};
  for (const json& argument : request.at("arguments")) {
    reply["results"].push_back(
        encode_datum(argument.is_null() ? made() : made(decode_datum(argument))));
  }
  return reply;
}

}  // namespace tenon::core
