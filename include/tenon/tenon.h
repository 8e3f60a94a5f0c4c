// All of Tenon's C++ API.
#pragma once

#include "tenon/array.h"
#include "tenon/dtype.h"
#include "tenon/error.h"
#include "tenon/evaluator.h"
#include "tenon/gradient.h"
#include "tenon/graph.h"
#include "tenon/math.h"
#include "tenon/model.h"
#include "tenon/nn.h"
#include "tenon/random.h"
#include "tenon/save.h"
#include "tenon/session.h"
#include "tenon/shape.h"
#include "tenon/tensor.h"
#include "tenon/value.h"
