/* Oarlock's C API: serves a model, natively or on ONNX Runtime, and trains from a checkpoint.
 *
 * Errors     A function that can fail returns a status, and OAR_GetLastError then says why. No
 *            exception leaves the library. A null pointer is an error unless its comment allows it.
 * Ownership  Each object that comes through an `OAR_X**` is the caller's, to free with
 *            OAR_XDestroy, in any order. On failure it is set to null. Destroying null does
 *            nothing. A returned string belongs to the object that gave it, and lives as long.
 *            Arguments are not kept, except by OAR_TensorShareExternalData.
 * Buffers    Tensors are dense and row-major. Every `length` counts elements, not bytes.
 * Threads    Any thread may use a predictor, a trainer or a handle, but calls on one predictor or
 *            trainer and its handles take turns. Do not change a config, or destroy an object,
 *            while another thread uses it.
 */
#ifndef OARLOCK_H_
#define OARLOCK_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef int32_t OAR_Status;
enum {
  OAR_OK = 0,
  OAR_INVALID_ARGUMENT = 1, /* Such as a name, a shape, a length or a file's contents. */
  OAR_WRONG_TYPE = 2,
  OAR_OUT_OF_RANGE = 3, /* An index: an argument, or one in the data. */
  OAR_WRONG_STATE = 4,  /* Another call has to come first. */
  OAR_FILE_ERROR = 5,
  OAR_FILE_NOT_FOUND = 6,
  OAR_UNSUPPORTED = 7,
  OAR_OUT_OF_MEMORY = 8,
  OAR_INTERNAL_ERROR = 9
};

typedef int32_t OAR_DataType;
enum {
  OAR_FLOAT32 = 0,
  OAR_INT32 = 1,
  OAR_INT64 = 2,
  OAR_UINT8 = 3,
  OAR_FLOAT64 = 4,
  OAR_BOOL = 5, /* One byte, 0 or 1. */
  OAR_INT8 = 6,
  OAR_INT16 = 7,
  OAR_FLOAT16 = 8, /* The bits of IEEE's binary16, in a uint16_t. */
  OAR_BFLOAT16 = 9 /* The upper half of a float's bits, in a uint16_t. */
};

typedef struct OAR_Config OAR_Config;
typedef struct OAR_Predictor OAR_Predictor;
typedef struct OAR_Trainer OAR_Trainer;
typedef struct OAR_Tensor OAR_Tensor;

/* Why this thread's latest failed call failed, or "". It is valid until the next one fails. */
const char* OAR_GetLastError(void);
/* Such as "0.1.0". */
const char* OAR_GetVersion(void);

/* ---- A config says which model a predictor runs, and how. ---- */

OAR_Status OAR_ConfigCreate(OAR_Config** config);
void OAR_ConfigDestroy(OAR_Config* config);
/* `model` is a folder, a prefix or a file, Oarlock's, Paddle's or ONNX. `params` is null, or
 * names Paddle's weights file. */
OAR_Status OAR_ConfigSetModel(OAR_Config* config, const char* model, const char* params);
/* Instead of paths, the contents of an ONNX model, of an .oarmodel, or of Paddle's program and
 * weights. The sizes count bytes, and `params` may be null if its size is 0. Both are copied. */
OAR_Status OAR_ConfigSetModelBuffer(OAR_Config* config, const void* model, size_t model_size,
                                    const void* params, size_t params_size);
/* Of each predictor and each clone. The default is 1, and 0 means every CPU. */
OAR_Status OAR_ConfigSetCpuMathLibraryNumThreads(OAR_Config* config, int32_t threads);
/* Off, the native back end folds and fuses nothing. */
OAR_Status OAR_ConfigSwitchIrOptim(OAR_Config* config, bool on);
/* Runs on that GPU, counted from 0. If it cannot be used, OAR_PredictorCreate fails. */
OAR_Status OAR_ConfigEnableUseGpu(OAR_Config* config, int32_t device_id);
OAR_Status OAR_ConfigDisableGpu(OAR_Config* config);
/* `library` is the path of ONNX Runtime's shared library. Null leaves the search for
 * libonnxruntime.so to the dynamic loader. */
OAR_Status OAR_ConfigEnableONNXRuntime(OAR_Config* config, const char* library);
OAR_Status OAR_ConfigDisableONNXRuntime(OAR_Config* config);
/* All of ONNX Runtime's graph optimisations. */
OAR_Status OAR_ConfigEnableORTOptimization(OAR_Config* config);

/* ---- A predictor runs an inference model. ---- */

/* The config stays the caller's, and may make more predictors. */
OAR_Status OAR_PredictorCreate(const OAR_Config* config, OAR_Predictor** predictor);
/* A clone shares the weights, has inputs and outputs of its own, and runs at the same time. */
OAR_Status OAR_PredictorClone(const OAR_Predictor* predictor, OAR_Predictor** clone);
void OAR_PredictorDestroy(OAR_Predictor* predictor);
OAR_Status OAR_PredictorGetInputNum(const OAR_Predictor* predictor, size_t* count);
OAR_Status OAR_PredictorGetOutputNum(const OAR_Predictor* predictor, size_t* count);
OAR_Status OAR_PredictorGetInputName(const OAR_Predictor* predictor, size_t index,
                                     const char** name);
OAR_Status OAR_PredictorGetOutputName(const OAR_Predictor* predictor, size_t index,
                                      const char** name);
OAR_Status OAR_PredictorGetInputHandle(OAR_Predictor* predictor, const char* name,
                                       OAR_Tensor** tensor);
OAR_Status OAR_PredictorGetOutputHandle(OAR_Predictor* predictor, const char* name,
                                        OAR_Tensor** tensor);
/* From the inputs, which keep their values, to the outputs, which have none if it fails. */
OAR_Status OAR_PredictorRun(OAR_Predictor* predictor);
/* Gives back what is held only to make the next run quicker. */
OAR_Status OAR_PredictorTryShrinkMemory(OAR_Predictor* predictor);

/* The model's metadata. What it does not state is "" or 0. A text need not be UTF-8, and ends at
 * its first zero byte. */

/* `field` is "producer_name", "producer_version", "graph_name", "graph_description", "domain" or
 * "description". */
OAR_Status OAR_PredictorGetModelText(const OAR_Predictor* predictor, const char* field,
                                     const char** text);
OAR_Status OAR_PredictorGetModelVersion(const OAR_Predictor* predictor, int64_t* version);
/* ONNX's metadata_props, sorted by key. */
OAR_Status OAR_PredictorGetCustomMetadataNum(const OAR_Predictor* predictor, size_t* count);
OAR_Status OAR_PredictorGetCustomMetadata(const OAR_Predictor* predictor, size_t index,
                                          const char** key, const char** value);

/* ---- A tensor is a handle to an input or an output, and serves for any number of runs. ---- */

/* The input or output itself keeps its value. */
void OAR_TensorDestroy(OAR_Tensor* tensor);
OAR_Status OAR_TensorGetName(const OAR_Tensor* tensor, const char** name);
OAR_Status OAR_TensorGetDataType(const OAR_Tensor* tensor, OAR_DataType* type);
OAR_Status OAR_TensorGetRank(const OAR_Tensor* tensor, size_t* rank);
/* `shape` must have capacity for the rank. Until the tensor has a shape, a size that may vary is
 * -1. */
OAR_Status OAR_TensorGetShape(const OAR_Tensor* tensor, int64_t* shape, size_t capacity);
/* The number of elements. It fails while a size is -1. */
OAR_Status OAR_TensorGetLength(const OAR_Tensor* tensor, size_t* length);

/* Below, an array of no elements may be null, and `type` must be the tensor's own. Only
 * OAR_FLOAT32, OAR_FLOAT16 and OAR_BFLOAT16 convert to each other, by rounding to nearest. */

/* Another shape than the present one takes the input's value away. */
OAR_Status OAR_TensorReshape(OAR_Tensor* tensor, const int64_t* shape, size_t rank);
/* Needs a reshape first, and exactly that many elements. `data` is free again on return. */
OAR_Status OAR_TensorCopyFromCpu(OAR_Tensor* tensor, OAR_DataType type, const void* data,
                                 size_t length);
/* Sets the input's shape and copies nothing: each run reads `data`, and never writes it. It must
 * stay valid until the input gets another value or shape, or is not run or read again. */
OAR_Status OAR_TensorShareExternalData(OAR_Tensor* tensor, const int64_t* shape, size_t rank,
                                       OAR_DataType type, const void* data, size_t length);
/* `length` is the capacity in `data`, which must be enough for every element. */
OAR_Status OAR_TensorCopyToCpu(const OAR_Tensor* tensor, OAR_DataType type, void* data,
                               size_t length);

/* ---- A trainer runs the steps of a saved training program, and holds its variables. ---- */

/* `checkpoint` is what static.save or OAR_TrainerSave wrote: its file, prefix or folder. */
OAR_Status OAR_TrainerCreate(const char* checkpoint, OAR_Trainer** trainer);
void OAR_TrainerDestroy(OAR_Trainer* trainer);

/* These hold from the next step. Their defaults are Python's, FLAGS_ variables included. */

/* Trains on that GPU, counted from 0. If it cannot be used, this fails and changes nothing. */
OAR_Status OAR_TrainerEnableUseGpu(OAR_Trainer* trainer, int32_t device_id);
OAR_Status OAR_TrainerDisableGpu(OAR_Trainer* trainer);
/* Of steps on the CPU. 0 is the default: every CPU. */
OAR_Status OAR_TrainerSetNumThreads(OAR_Trainer* trainer, int32_t threads);
OAR_Status OAR_TrainerSetForceSequentialRun(OAR_Trainer* trainer, bool on);
OAR_Status OAR_TrainerSetEnableFusion(OAR_Trainer* trainer, bool on);
/* "off", "mirror", "echo" or "auto". */
OAR_Status OAR_TrainerSetRecompute(OAR_Trainer* trainer, const char* policy);
/* The most bytes that a step's plan may take, which implies "auto"; or -1 for no limit. */
OAR_Status OAR_TrainerSetMemoryBudget(OAR_Trainer* trainer, int64_t bytes);

OAR_Status OAR_TrainerGetInputNum(const OAR_Trainer* trainer, size_t* count);
OAR_Status OAR_TrainerGetInputName(const OAR_Trainer* trainer, size_t index, const char** name);
/* Of what the program minimises. */
OAR_Status OAR_TrainerGetLossName(const OAR_Trainer* trainer, const char** name);
OAR_Status OAR_TrainerGetInputHandle(OAR_Trainer* trainer, const char* name, OAR_Tensor** tensor);
/* `name` is any variable of the program. It has a value after each step that fetches it. */
OAR_Status OAR_TrainerGetOutputHandle(OAR_Trainer* trainer, const char* name, OAR_Tensor** tensor);
/* One step, which needs only the inputs that it reads. If it fails, no variable changes. */
OAR_Status OAR_TrainerRun(OAR_Trainer* trainer, const char* const* fetches, size_t count);

/* For a program with one optimizer. The rate holds until it is set again. */
OAR_Status OAR_TrainerSetLearningRate(OAR_Trainer* trainer, double rate);
/* As scheduler.step(), with the next rate from the caller, since a schedule's formula stays in
 * Python. It also moves the saved position on by one, so that Python can resume the schedule. */
OAR_Status OAR_TrainerStepSchedule(OAR_Trainer* trainer, double rate);
/* A read-only copy of a weight or of another persistable, as it is now. */
OAR_Status OAR_TrainerGetVariable(OAR_Trainer* trainer, const char* name, OAR_Tensor** tensor);
/* The length must be the persistable's own, and so must the type, as for a tensor. */
OAR_Status OAR_TrainerSetVariable(OAR_Trainer* trainer, const char* name, OAR_DataType type,
                                  const void* data, size_t length);

/* Writes `prefix`.oarckpt, from which C or Python resumes exactly. */
OAR_Status OAR_TrainerSave(OAR_Trainer* trainer, const char* prefix);
/* Writes `prefix`.oarmodel, for a predictor: the ops from feeds to fetches, in test mode. */
OAR_Status OAR_TrainerSaveInferenceModel(OAR_Trainer* trainer, const char* prefix,
                                         const char* const* feeds, size_t feed_count,
                                         const char* const* fetches, size_t fetch_count);

#ifdef __cplusplus
}
#endif

#endif /* OARLOCK_H_ */
