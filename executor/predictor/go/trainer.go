package oarlock

// #include <oarlock.h>
import "C"

import "unsafe"

// Trainer runs the steps of a saved training program, and holds its variables. Its settings hold
// from the next step, and their defaults are Python's.
type Trainer struct {
	object *object
	inputs []string
}

// NewTrainer loads what static.save or Trainer.Save wrote, by its file, prefix or folder.
func NewTrainer(checkpoint string) (*Trainer, error) {
	var handle *C.OAR_Trainer
	err := withString(checkpoint, func(path *C.char) error {
		return check(func() C.OAR_Status { return C.OAR_TrainerCreate(path, &handle) })
	})
	if err != nil {
		return nil, err
	}
	destroy := func(p unsafe.Pointer) { C.OAR_TrainerDestroy((*C.OAR_Trainer)(p)) }
	t := &Trainer{object: own(unsafe.Pointer(handle), destroy, nil)}
	if err := t.use(t.readNames); err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

func (t *Trainer) readNames(handle *C.OAR_Trainer) (status C.OAR_Status) {
	t.inputs, status = readNames(
		func(count *C.size_t) C.OAR_Status { return C.OAR_TrainerGetInputNum(handle, count) },
		func(i C.size_t, name **C.char) C.OAR_Status { return C.OAR_TrainerGetInputName(handle, i, name) })
	return status
}

func (t *Trainer) owned() *object {
	if t == nil {
		return nil
	}
	return t.object
}

func (t *Trainer) use(call func(*C.OAR_Trainer) C.OAR_Status) error {
	return t.owned().use(func(p unsafe.Pointer) C.OAR_Status { return call((*C.OAR_Trainer)(p)) })
}

func (t *Trainer) useWith(text string, call func(*C.OAR_Trainer, *C.char) C.OAR_Status) error {
	return withString(text, func(text *C.char) error {
		return t.use(func(handle *C.OAR_Trainer) C.OAR_Status { return call(handle, text) })
	})
}

// Close waits for a step in progress, and frees the trainer. It saves nothing.
func (t *Trainer) Close() error {
	t.owned().close()
	return nil
}

// EnableUseGPU trains on that GPU, counted from 0. If it cannot be used, nothing changes.
func (t *Trainer) EnableUseGPU(gpu int32) error {
	return t.use(func(handle *C.OAR_Trainer) C.OAR_Status {
		return C.OAR_TrainerEnableUseGpu(handle, C.int32_t(gpu))
	})
}

// DisableGPU trains on the CPU again.
func (t *Trainer) DisableGPU() error {
	return t.use(func(handle *C.OAR_Trainer) C.OAR_Status { return C.OAR_TrainerDisableGpu(handle) })
}

// SetNumThreads sets the number of threads on the CPU. 0 is the default: every CPU.
func (t *Trainer) SetNumThreads(threads int32) error {
	return t.use(func(handle *C.OAR_Trainer) C.OAR_Status {
		return C.OAR_TrainerSetNumThreads(handle, C.int32_t(threads))
	})
}

// SetForceSequentialRun makes a step run one instruction at a time, in program order.
func (t *Trainer) SetForceSequentialRun(on bool) error {
	return t.use(func(handle *C.OAR_Trainer) C.OAR_Status {
		return C.OAR_TrainerSetForceSequentialRun(handle, C.bool(on))
	})
}

// SetEnableFusion switches the compiler's optimisations, which are on at first.
func (t *Trainer) SetEnableFusion(on bool) error {
	return t.use(func(handle *C.OAR_Trainer) C.OAR_Status {
		return C.OAR_TrainerSetEnableFusion(handle, C.bool(on))
	})
}

// SetRecompute says what backward computes again: "off", "mirror", "echo" or "auto".
func (t *Trainer) SetRecompute(policy string) error {
	return t.useWith(policy, func(handle *C.OAR_Trainer, policy *C.char) C.OAR_Status {
		return C.OAR_TrainerSetRecompute(handle, policy)
	})
}

// SetMemoryBudget sets the most bytes that a step's plan may take, which implies "auto"; or -1
// for no limit.
func (t *Trainer) SetMemoryBudget(bytes int64) error {
	return t.use(func(handle *C.OAR_Trainer) C.OAR_Status {
		return C.OAR_TrainerSetMemoryBudget(handle, C.int64_t(bytes))
	})
}

// GetInputNames returns the names of the program's inputs.
func (t *Trainer) GetInputNames() []string { return append([]string(nil), t.inputs...) }

// GetLossName returns the name of what the program minimises.
func (t *Trainer) GetLossName() (name string, err error) {
	err = t.use(func(handle *C.OAR_Trainer) C.OAR_Status {
		var text *C.char
		status := C.OAR_TrainerGetLossName(handle, &text)
		name = C.GoString(text)
		return status
	})
	return name, err
}

// GetInputHandle returns a new handle to an input.
func (t *Trainer) GetInputHandle(name string) (*Tensor, error) {
	return newTensor(t.owned(), name, func(p unsafe.Pointer, name *C.char, out **C.OAR_Tensor) C.OAR_Status {
		return C.OAR_TrainerGetInputHandle((*C.OAR_Trainer)(p), name, out)
	})
}

// GetOutputHandle returns a new handle to any variable of the program. It has a value after each
// step that fetches it.
func (t *Trainer) GetOutputHandle(name string) (*Tensor, error) {
	return newTensor(t.owned(), name, func(p unsafe.Pointer, name *C.char, out **C.OAR_Tensor) C.OAR_Status {
		return C.OAR_TrainerGetOutputHandle((*C.OAR_Trainer)(p), name, out)
	})
}

// Run takes one step, which needs only the inputs that it reads. If it fails, no variable changes.
func (t *Trainer) Run(fetches ...string) error {
	return withStrings(fetches, func(names []*C.char) error {
		return t.use(func(handle *C.OAR_Trainer) C.OAR_Status {
			return C.OAR_TrainerRun(handle, first(names), C.size_t(len(names)))
		})
	})
}

// SetLearningRate sets the rate of the program's one optimizer, until it is set again.
func (t *Trainer) SetLearningRate(rate float64) error {
	return t.use(func(handle *C.OAR_Trainer) C.OAR_Status {
		return C.OAR_TrainerSetLearningRate(handle, C.double(rate))
	})
}

// StepSchedule is scheduler.step(), with the next rate from the caller, since a schedule's formula
// stays in Python. It also moves the saved position on by one, so that Python can resume.
func (t *Trainer) StepSchedule(rate float64) error {
	return t.use(func(handle *C.OAR_Trainer) C.OAR_Status {
		return C.OAR_TrainerStepSchedule(handle, C.double(rate))
	})
}

// GetVariable returns a read-only copy of a weight or of another persistable, as it is now.
func (t *Trainer) GetVariable(name string) (*Tensor, error) {
	return newTensor(t.owned(), name, func(p unsafe.Pointer, name *C.char, out **C.OAR_Tensor) C.OAR_Status {
		return C.OAR_TrainerGetVariable((*C.OAR_Trainer)(p), name, out)
	})
}

// SetVariable sets a persistable from a slice of its type and length.
func (t *Trainer) SetVariable(name string, slice any) error {
	from, err := bufferOf(slice)
	if err != nil {
		return err
	}
	return t.useWith(name, func(handle *C.OAR_Trainer, name *C.char) C.OAR_Status {
		return C.OAR_TrainerSetVariable(handle, name, from.dataType, from.data, from.length)
	})
}

// Save writes prefix + ".oarckpt", from which Go, C or Python resumes exactly.
func (t *Trainer) Save(prefix string) error {
	return t.useWith(prefix, func(handle *C.OAR_Trainer, prefix *C.char) C.OAR_Status {
		return C.OAR_TrainerSave(handle, prefix)
	})
}

// SaveInferenceModel writes prefix + ".oarmodel", for a Predictor: the ops from feeds to fetches,
// in test mode.
func (t *Trainer) SaveInferenceModel(prefix string, feeds, fetches []string) error {
	return withStrings(feeds, func(feeds []*C.char) error {
		return withStrings(fetches, func(fetches []*C.char) error {
			return t.useWith(prefix, func(handle *C.OAR_Trainer, prefix *C.char) C.OAR_Status {
				return C.OAR_TrainerSaveInferenceModel(handle, prefix,
					first(feeds), C.size_t(len(feeds)), first(fetches), C.size_t(len(fetches)))
			})
		})
	})
}
