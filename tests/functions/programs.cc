// Builds traced programs, runs each twice, and writes it as a SavedModel for TensorFlow to run.
// test_functions.py has the same programs as tf.functions.
//
//   programs FOLDER
//
// FOLDER holds x.npz, the input, and library.pb, a graph with one function that TensorFlow traced.
#include <iostream>
#include <map>

#include "base/disk.h"
#include "io/npz.h"
#include "tenon/tenon.h"

namespace tenon {
namespace {

using Values = std::vector<Value>;

/// `x` is a matrix with any number of rows of three, and `w` a variable of three by three.
using Program = std::function<Values(const Value& x, const Value& w)>;

Value layer(const Value& x, const Value& w) { return tanh(matmul(x, w)); }

Values recurrent(const Value& x, const Value& w) {
  const Value bias = mean(x);
  const Function f = trace("recurrent", {{f32, {kUnknown, 3}}}, [&](const Value& rows) {
    return while_loop(
        [](const Value& i, const Value&) { return i < 4; },
        [&](const Value& i, const Value& h) { return Values{i + 1, layer(h, w) + bias}; },
        {0, rows})[1];
  });
  return {f(x)};
}

Values branches(const Value& x, const Value& w) {
  const auto choose = [&](const Value& row) {
    return cond(sum(row) > 0, [&] { return layer(row, w); }, [&] { return row * mean(x); });
  };
  return map(choose, {x});
}

Values nested_loops(const Value& x, const Value& w) {
  const auto step = [&](const Value& state, const Value& row) {
    return while_loop([](const Value& h) { return sum(h * h) > 0.25; },
                      [&](const Value& h) { return layer(h, w) / 2; }, {state + row},
                      {.max_iterations = 2});
  };
  return running_fold(step, {Tensor::ones({3})}, {x}, {.reverse = true});
}

Values slices(const Value& x, const Value& w) {
  const auto step = [](const Value& state, const Value& next) { return state / 2 - sin(next); };
  const auto both = [](const Value& a, const Value& b) { return Values{a * b, sum(a - b)}; };
  const Value y = layer(x, w);
  const Values mapped = map(both, {x, y});
  return {running_fold(step, {}, {y}, {.axis = -1})[0],
          running_fold(step, {}, {y}, {.reverse = true})[0], fold(step, {}, {y})[0], mapped[0],
          mapped[1]};
}

Values growing(const Value& x, const Value& w) {
  return while_loop([](const Value& h) { return slice(shape_of(h), {0}) < 12; },
                    [&](const Value& h) { return concatenate({h, layer(h, w)}); },
                    {slice(x, {Slice{0, 2}})}, {.shapes = {{kUnknown, 3}}});
}

Values effects(const Value& x, const Value& w) {
  const Value count = x.graph().variable("count", 1.0, {.trainable = false});
  const Function f = trace("effects", {{f32, {kUnknown, 3}}}, [&](const Value& rows) {
    const Value before = count * rows;
    assign(count, count + 1);
    cond(count > 2, [&] { assign(count, count * 2); }, [] {});
    map([&](const Value&) { assign(count, count + 1); }, {rows});
    return layer(before, w) * count;
  });
  return {f(x)};
}

Values inner_gradient(const Value& x, const Value& w) {
  const auto slopes = [&](const Value& rows) {
    return gradients(sum(recurrent(rows, w)[0] * layer(rows, w)), {rows, w});
  };
  return trace("slopes", {{f32, {kUnknown, 3}}}, slopes).call({x});
}

void write(const std::string& folder, const std::string& name, const Program& program,
           const Tensor& input) {
  Graph graph;
  const Value x = graph.input("x", f32, {kUnknown, 3});
  const Value w = graph.variable("w", sin(reshape(arange(graph, 0, 9, {.dtype = f32}), {3, 3})));
  const Session session(graph);
  Values outputs = program(x, w);
  const auto save = [&](const std::string& suffix) {
    SignatureValues signature{.inputs = {{"x", x}}};
    for (const Value& output : outputs) {
      signature.outputs.emplace("y" + std::to_string(signature.outputs.size()), output);
    }
    save_model(session, folder + "/" + name + suffix,
               {.signatures = {{"serving_default", signature}}});
  };
  save("_forward");
  if (name != "inner_gradient") {
    for (const Value& slope : vjp(outputs, {x, w}, outputs)) outputs.push_back(slope);
  }
  save("");

  std::vector<std::string> keys;
  std::vector<Tensor> results;
  for (int run = 0; run < 2; ++run) {
    for (const Tensor& result : session.run({{x, input}}, {outputs.begin(), outputs.end()})) {
      keys.push_back(std::to_string(keys.size()));
      results.push_back(result);
    }
  }
  const std::string archive = encode_npz(keys, results);
  disk()->write(folder + "/" + name + ".npz", std::vector<std::string_view>{archive});
}

void write_all(const std::string& folder) {
  const Graph library = Graph::load(folder + "/library.pb");
  const Function foreign = library.function(library.function_names().at(0));
  const Program loaded = [&](const Value& x, const Value& w) {
    return trace("wrapper", {}, [&] { return transpose(foreign(x, w), {}); }).call({});
  };
  const std::map<std::string, Program> programs{{"recurrent", recurrent},
                                                {"branches", branches},
                                                {"nested_loops", nested_loops},
                                                {"slices", slices},
                                                {"growing", growing},
                                                {"effects", effects},
                                                {"inner_gradient", inner_gradient},
                                                {"loaded", loaded}};
  const std::string bytes = disk()->read(folder + "/x.npz");
  for (const auto& [name, program] : programs) {
    try {
      write(folder, name, program, NpzReader(bytes).read(0));
    } catch (const Error& error) {
      std::cout << name << '\t' << error.what() << '\n';  // One fault must not hide the others.
    }
  }
}

}  // namespace
}  // namespace tenon

int main(int argc, char** argv) try {
  if (argc != 2) return 2;
  tenon::write_all(argv[1]);
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
