// All of Tenon's C++ API.
#pragma once

#include "tenon/dtype.h"
#include "tenon/error.h"
#include "tenon/graph.h"
#include "tenon/model.h"
#include "tenon/session.h"
#include "tenon/shape.h"
#include "tenon/tensor.h"
