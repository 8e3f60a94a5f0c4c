#ifndef TENSORFLOW_C_C_API_MACROS_H_
#define TENSORFLOW_C_C_API_MACROS_H_

#define TF_CAPI_EXPORT __attribute__((visibility("default")))

#ifndef TF_Bool
#define TF_Bool unsigned char
#endif

#endif
