package oarlock

// #include <oarlock.h>
import "C"

import "unsafe"

// Config says which model a Predictor runs, and how. Only Model is needed.
type Config struct {
	// Model is a folder, a prefix or a file, Oarlock's, Paddle's or ONNX.
	Model string
	// Params may name Paddle's weights file.
	Params string
	// Threads is the number that each predictor and each clone uses. 0 stands for 1.
	Threads int32
	// UseGPU runs the model on a GPU. If that cannot be used, NewPredictor fails.
	UseGPU bool
	// GPU says which, counted from 0.
	GPU int32
	// DisableIrOptim stops the native back end from folding and fusing.
	DisableIrOptim bool
	// ONNXRuntime chooses that back end. There is no falling back to the native one.
	ONNXRuntime bool
	// ONNXRuntimeLibrary is the path of its shared library. Empty leaves the search for
	// libonnxruntime.so to the dynamic loader.
	ONNXRuntimeLibrary string
	// ORTOptimization turns on all of ONNX Runtime's graph optimisations.
	ORTOptimization bool
}

// apply copies all settings but the model to C. It stops at the first that fails.
func (c Config) apply(config *C.OAR_Config, library *C.char) C.OAR_Status {
	var status C.OAR_Status = C.OAR_OK
	if c.Threads != 0 {
		status = C.OAR_ConfigSetCpuMathLibraryNumThreads(config, C.int32_t(c.Threads))
	}
	if status == C.OAR_OK && c.UseGPU {
		status = C.OAR_ConfigEnableUseGpu(config, C.int32_t(c.GPU))
	}
	if status == C.OAR_OK && c.DisableIrOptim {
		status = C.OAR_ConfigSwitchIrOptim(config, false)
	}
	if status == C.OAR_OK && c.ONNXRuntime {
		status = C.OAR_ConfigEnableONNXRuntime(config, library)
	}
	if status == C.OAR_OK && c.ORTOptimization {
		status = C.OAR_ConfigEnableORTOptimization(config)
	}
	return status
}

// Predictor runs an inference model. Give each goroutine that serves a Clone of its own.
type Predictor struct {
	object  *object
	inputs  []string
	outputs []string
}

func ownPredictor(handle *C.OAR_Predictor) *object {
	destroy := func(p unsafe.Pointer) { C.OAR_PredictorDestroy((*C.OAR_Predictor)(p)) }
	return own(unsafe.Pointer(handle), destroy, nil)
}

// NewPredictor loads a model and prepares it for the back end.
func NewPredictor(c Config) (*Predictor, error) {
	return newPredictor(c, func(config *C.OAR_Config, model, params *C.char) C.OAR_Status {
		return C.OAR_ConfigSetModel(config, model, params)
	})
}

// NewPredictorFromMemory is NewPredictor for the contents of an ONNX model, of an .oarmodel, or of
// Paddle's program and weights. params is nil for the first two, and c names no files. The
// predictor keeps neither slice.
func NewPredictorFromMemory(c Config, model, params []byte) (*Predictor, error) {
	if c.Model != "" || c.Params != "" {
		return nil, fail(ErrInvalidArgument, "Config.Model and Config.Params must be empty for a model in memory")
	}
	if len(model) == 0 {
		return nil, fail(ErrInvalidArgument, "the model in memory is empty")
	}
	return newPredictor(c, func(config *C.OAR_Config, _, _ *C.char) C.OAR_Status {
		return C.OAR_ConfigSetModelBuffer(config, unsafe.Pointer(first(model)), C.size_t(len(model)),
			unsafe.Pointer(first(params)), C.size_t(len(params)))
	})
}

// newPredictor leaves the model to setModel, which is given the paths in c.
func newPredictor(
	c Config, setModel func(config *C.OAR_Config, model, params *C.char) C.OAR_Status,
) (*Predictor, error) {
	if c.ONNXRuntimeLibrary != "" && !c.ONNXRuntime {
		return nil, fail(ErrInvalidArgument, "Config.ONNXRuntimeLibrary is set, but ONNXRuntime is false")
	}
	if c.GPU != 0 && !c.UseGPU {
		return nil, fail(ErrInvalidArgument, "Config.GPU is set, but UseGPU is false")
	}
	var handle *C.OAR_Predictor
	err := withStrings([]string{c.Model, c.Params, c.ONNXRuntimeLibrary}, func(paths []*C.char) error {
		return check(func() C.OAR_Status {
			var config *C.OAR_Config
			if status := C.OAR_ConfigCreate(&config); status != C.OAR_OK {
				return status
			}
			defer C.OAR_ConfigDestroy(config)
			if status := setModel(config, paths[0], paths[1]); status != C.OAR_OK {
				return status
			}
			if status := c.apply(config, paths[2]); status != C.OAR_OK {
				return status
			}
			return C.OAR_PredictorCreate(config, &handle)
		})
	})
	if err != nil {
		return nil, err
	}
	p := &Predictor{object: ownPredictor(handle)}
	if err := p.use(p.readNames); err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

func (p *Predictor) readNames(handle *C.OAR_Predictor) (status C.OAR_Status) {
	p.inputs, status = readNames(
		func(count *C.size_t) C.OAR_Status { return C.OAR_PredictorGetInputNum(handle, count) },
		func(i C.size_t, name **C.char) C.OAR_Status { return C.OAR_PredictorGetInputName(handle, i, name) })
	if status != C.OAR_OK {
		return status
	}
	p.outputs, status = readNames(
		func(count *C.size_t) C.OAR_Status { return C.OAR_PredictorGetOutputNum(handle, count) },
		func(i C.size_t, name **C.char) C.OAR_Status { return C.OAR_PredictorGetOutputName(handle, i, name) })
	return status
}

func (p *Predictor) owned() *object {
	if p == nil {
		return nil
	}
	return p.object
}

func (p *Predictor) use(call func(*C.OAR_Predictor) C.OAR_Status) error {
	return p.owned().use(func(p unsafe.Pointer) C.OAR_Status { return call((*C.OAR_Predictor)(p)) })
}

// Close waits for a run in progress, and frees the predictor. Its clones go on working.
func (p *Predictor) Close() error {
	p.owned().close()
	return nil
}

// Clone returns a predictor that shares the weights, and has inputs and outputs of its own.
func (p *Predictor) Clone() (*Predictor, error) {
	var clone *C.OAR_Predictor
	err := p.use(func(handle *C.OAR_Predictor) C.OAR_Status { return C.OAR_PredictorClone(handle, &clone) })
	if err != nil {
		return nil, err
	}
	return &Predictor{ownPredictor(clone), p.inputs, p.outputs}, nil
}

// GetInputNames returns the names of the inputs, in the model's order.
func (p *Predictor) GetInputNames() []string { return append([]string(nil), p.inputs...) }

// GetOutputNames returns the names of the outputs, in the model's order.
func (p *Predictor) GetOutputNames() []string { return append([]string(nil), p.outputs...) }

// GetInputHandle returns a new handle to an input.
func (p *Predictor) GetInputHandle(name string) (*Tensor, error) {
	return newTensor(p.owned(), name, func(p unsafe.Pointer, name *C.char, out **C.OAR_Tensor) C.OAR_Status {
		return C.OAR_PredictorGetInputHandle((*C.OAR_Predictor)(p), name, out)
	})
}

// GetOutputHandle returns a new handle to an output, which shows the result of each run.
func (p *Predictor) GetOutputHandle(name string) (*Tensor, error) {
	return newTensor(p.owned(), name, func(p unsafe.Pointer, name *C.char, out **C.OAR_Tensor) C.OAR_Status {
		return C.OAR_PredictorGetOutputHandle((*C.OAR_Predictor)(p), name, out)
	})
}

// Run computes the outputs from the inputs, which keep their values.
func (p *Predictor) Run() error {
	return p.use(func(handle *C.OAR_Predictor) C.OAR_Status { return C.OAR_PredictorRun(handle) })
}

// TryShrinkMemory gives back what is held only to make the next run quicker.
func (p *Predictor) TryShrinkMemory() error {
	return p.use(func(handle *C.OAR_Predictor) C.OAR_Status { return C.OAR_PredictorTryShrinkMemory(handle) })
}
