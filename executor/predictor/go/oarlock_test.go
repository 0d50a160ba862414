package oarlock_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"oarlock"
)

// model returns the path of one that tests/executor/predictor/c/test_installed.py has saved.
func model(t *testing.T, name string) string {
	folder := os.Getenv("OARLOCK_TEST_MODELS")
	if folder == "" {
		t.Skip("tools/test saves the models, and runs this")
	}
	return filepath.Join(folder, name)
}

func must[T any](value T, err error) T {
	ok(err)
	return value
}

func ok(err error) {
	if err != nil {
		panic(err)
	}
}

func errorOf[T any](_ T, err error) error { return err }

func expectError(t *testing.T, err, kind error, cause string) {
	t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), cause) {
		t.Errorf("got %v, want %v with %q", err, kind, cause)
	}
}

func expectEqual(t *testing.T, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// openModel uses ONNX Runtime if OARLOCK_TEST_ORT is the path of its library.
func openModel(t *testing.T, name string) *oarlock.Predictor {
	library := os.Getenv("OARLOCK_TEST_ORT")
	config := oarlock.Config{Model: model(t, name), ONNXRuntime: library != "", ONNXRuntimeLibrary: library}
	predictor := must(oarlock.NewPredictor(config))
	t.Cleanup(func() { predictor.Close() })
	return predictor
}

// subtract serves one request of the model a - b. It leaves its handles to the collector.
func subtract(predictor *oarlock.Predictor, request int) error {
	shape := []int64{int64(64 + request%3), 2}
	for name, value := range map[string]int{"a": 3 * request, "b": request} {
		elements := make([]float32, 2*shape[0])
		for i := range elements {
			elements[i] = float32(value)
		}
		ok(oarlock.Set(must(predictor.GetInputHandle(name)), shape, elements))
	}
	ok(predictor.Run())
	output := must(predictor.GetOutputHandle(predictor.GetOutputNames()[0]))
	if got := must(output.Shape()); !reflect.DeepEqual(got, shape) {
		return fmt.Errorf("request %d has the shape %v", request, got)
	}
	for _, got := range must(oarlock.Get[float32](output)) {
		if got != float32(2*request) {
			return fmt.Errorf("request %d gave %v", request, got)
		}
	}
	return nil
}

func residentBytes() int {
	var total, resident int
	must(fmt.Sscan(string(must(os.ReadFile("/proc/self/statm"))), &total, &resident))
	return resident * os.Getpagesize()
}

func TestRunsUnderCollection(t *testing.T) {
	predictor := openModel(t, "difference")
	var done atomic.Bool
	defer done.Store(true)
	go func() {
		for !done.Load() {
			runtime.GC()
			time.Sleep(time.Millisecond)
		}
	}()
	var early int
	for request := 0; request < 10000; request++ {
		ok(subtract(predictor, request))
		for i := 0; i < 16; i++ {
			must(predictor.GetInputHandle("a"))
		}
		// However the goroutines are scheduled, little garbage is waiting when memory is read.
		if request%100 == 0 {
			runtime.GC()
		}
		if request == 2000 {
			early = residentBytes()
		}
	}
	// Leaking the handles, or one buffer in each run, would take twice this.
	if grown := residentBytes() - early; grown > 2<<20 {
		t.Errorf("memory grew by %d bytes", grown)
	}
}

func TestClonesServeSideBySideAndOutliveTheirParent(t *testing.T) {
	predictor := openModel(t, "difference")
	var group sync.WaitGroup
	for worker := 0; worker < 4; worker++ {
		group.Add(1)
		go func(clone *oarlock.Predictor, worker int) {
			defer group.Done()
			defer clone.Close()
			for request := worker; request < 400; request += 4 {
				ok(subtract(clone, request))
				name := fmt.Sprintf("absent%d.", request)
				expectError(t, errorOf(clone.GetInputHandle(name)), oarlock.ErrInvalidArgument, name)
			}
		}(must(predictor.Clone()), worker)
	}
	predictor.Close()
	group.Wait()
}

func TestCloseEndsTheUseOfEverything(t *testing.T) {
	predictor := openModel(t, "difference")
	trainer := must(oarlock.NewTrainer(model(t, "start")))
	a, b := must(predictor.GetInputHandle("a")), must(predictor.GetInputHandle("b"))
	x := must(trainer.GetInputHandle("x"))
	ok(subtract(predictor, 1))
	ok(a.Close())
	expectError(t, a.Reshape([]int64{1, 2}), oarlock.ErrClosed, "Close")

	running, stopped := make(chan error), make(chan error)
	go func() {
		running <- predictor.Run()
		for {
			if err := predictor.Run(); err != nil {
				stopped <- err
				return
			}
		}
	}()
	ok(<-running)
	for i := 0; i < 2; i++ {
		ok(predictor.Close())
		ok(trainer.Close())
		ok(a.Close())
	}
	for _, err := range []error{
		<-stopped,
		errorOf(predictor.Clone()),
		errorOf(predictor.GetInputHandle("a")),
		errorOf(b.Shape()),
		errorOf(oarlock.Get[float32](b)),
		x.Reshape([]int64{1, 4}),
		trainer.Run(),
		trainer.Save(filepath.Join(t.TempDir(), "late")),
		new(oarlock.Predictor).Run(),
		(*oarlock.Trainer)(nil).Run(),
		(*oarlock.Tensor)(nil).Reshape(nil),
	} {
		expectError(t, err, oarlock.ErrClosed, "Close")
	}
}

func TestErrorsHaveKindsAndCauses(t *testing.T) {
	open := func(config oarlock.Config) error { return errorOf(oarlock.NewPredictor(config)) }
	path := model(t, "difference")
	expectError(t, open(oarlock.Config{Model: "absent"}), fs.ErrNotExist, "absent")
	expectError(t, open(oarlock.Config{Model: path + "\x00"}), oarlock.ErrInvalidArgument, "zero byte")
	expectError(t, open(oarlock.Config{Model: path, Threads: -1}), oarlock.ErrInvalidArgument, "-1")
	expectError(t, open(oarlock.Config{Model: path, ONNXRuntimeLibrary: "ort.so"}),
		oarlock.ErrInvalidArgument, "ONNXRuntime is false")

	predictor := openModel(t, "difference")
	a := must(predictor.GetInputHandle("a"))
	sum := must(predictor.GetOutputHandle(predictor.GetOutputNames()[1]))
	expectError(t, a.CopyFromCpu([]float32{1, 2}), oarlock.ErrWrongState, "no shape")
	expectError(t, errorOf(oarlock.Get[float32](sum)), oarlock.ErrWrongState, "run")
	ok(subtract(predictor, 1))
	expectError(t, a.CopyFromCpu([]float32{1}), oarlock.ErrInvalidArgument, "not 1")
	expectError(t, a.CopyFromCpu([]float64{1}), oarlock.ErrWrongType, "float64")
	expectError(t, a.CopyFromCpu([]int{1}), oarlock.ErrWrongType, "[]int")
	expectError(t, sum.CopyToCpu([]float32{}), oarlock.ErrInvalidArgument, "not 0")
	expectEqual(t, must(sum.Shape()), []int64{})
}

// No machine has a negative GPU, so the errors show that the choice reaches the library.
func TestChoosingAGPU(t *testing.T) {
	open := func(config oarlock.Config) error { return errorOf(oarlock.NewPredictor(config)) }
	path := model(t, "difference")
	expectError(t, open(oarlock.Config{Model: path, GPU: 1}), oarlock.ErrInvalidArgument, "UseGPU is false")
	expectError(t, open(oarlock.Config{Model: path, UseGPU: true, GPU: -2}), oarlock.ErrInvalidArgument, "no GPU -2")
	trainer := must(oarlock.NewTrainer(model(t, "start")))
	defer trainer.Close()
	expectError(t, trainer.EnableUseGPU(-2), oarlock.ErrInvalidArgument, "no GPU -2")
	ok(trainer.DisableGPU())
}

func TestAModelInMemory(t *testing.T) {
	contents := must(os.ReadFile(model(t, "difference.oarmodel")))
	open := func(config oarlock.Config, contents []byte) error {
		return errorOf(oarlock.NewPredictorFromMemory(config, contents, nil))
	}
	expectError(t, open(oarlock.Config{}, nil), oarlock.ErrInvalidArgument, "empty")
	expectError(t, open(oarlock.Config{}, contents[:len(contents)-1]), oarlock.ErrInvalidArgument, "cut short")
	expectError(t, open(oarlock.Config{Model: "path"}, contents), oarlock.ErrInvalidArgument, "must be empty")

	predictor := must(oarlock.NewPredictorFromMemory(oarlock.Config{}, contents, nil))
	defer predictor.Close()
	copy(contents, make([]byte, len(contents)))
	ok(subtract(predictor, 1))
}

func TestMetadata(t *testing.T) {
	predictor := openModel(t, "described.onnx")
	expectEqual(t, must(predictor.GetModelMeta()), oarlock.ModelMeta{
		ProducerName: "maker", ProducerVersion: "1.2", GraphName: "net", GraphDescription: "The graph.",
		Domain: "org.example", Description: "The model.", Version: 1 << 40,
		CustomMetadataMap: map[string]string{"labels": "cat\ndog\n猫", "checksum": `"checksum":"`, "empty": ""},
	})
	predictor.Close()
	expectError(t, errorOf(predictor.GetModelMeta()), oarlock.ErrClosed, "Close")
}

func TestEveryElementType(t *testing.T) {
	predictor := openModel(t, "reverse")
	given := []any{[]float32{1, 2.5}, []float64{1, 1e300}, []int32{1, -2}, []int64{1, 1 << 40},
		[]uint8{1, 255}, []bool{true, false}, []int8{1, -128}, []int16{1, -300},
		[]oarlock.Float16Bits{0x3C00, 0xC100}, []oarlock.Bfloat16Bits{0x3F80, 0xC020}}
	for i, name := range predictor.GetInputNames() {
		input := must(predictor.GetInputHandle(name))
		expectEqual(t, input.Type().String(), input.Name())
		ok(input.Reshape([]int64{2}))
		ok(input.CopyFromCpu(given[i]))
	}
	ok(predictor.Run())
	for i, name := range predictor.GetOutputNames() {
		got := reflect.MakeSlice(reflect.TypeOf(given[i]), 2, 2).Interface()
		ok(must(predictor.GetOutputHandle(name)).CopyToCpu(got))
		reflect.Swapper(got)(0, 1)
		expectEqual(t, got, given[i])
	}

	// The 16-bit floats are also written and read as float32.
	ok(oarlock.Set(must(predictor.GetInputHandle("float16")), []int64{2}, []float32{1.0001, -2.5}))
	ok(predictor.Run())
	for _, name := range predictor.GetOutputNames()[8:] {
		expectEqual(t, must(oarlock.Get[float32](must(predictor.GetOutputHandle(name)))), []float32{-2.5, 1})
	}
}

func TestATrainersSettingsAndVariables(t *testing.T) {
	trainer := must(oarlock.NewTrainer(model(t, "start")))
	defer trainer.Close()
	expectEqual(t, trainer.GetInputNames(), []string{"x", "y"})
	ok(trainer.SetNumThreads(2))
	ok(trainer.SetForceSequentialRun(true))
	ok(trainer.SetEnableFusion(false))
	ok(trainer.SetRecompute("mirror"))
	ok(oarlock.Set(must(trainer.GetInputHandle("x")), []int64{1, 4}, []float32{1, 2, 3, 4}))
	ok(oarlock.Set(must(trainer.GetInputHandle("y")), []int64{1, 1}, []float32{100}))
	ok(trainer.SetMemoryBudget(1))
	if err := trainer.Run(); err == nil || !strings.Contains(err.Error(), "budget") {
		t.Errorf("a step within 1 byte gave %v", err)
	}
	ok(trainer.SetMemoryBudget(-1))

	bias := func() []float32 { return must(oarlock.Get[float32](must(trainer.GetVariable("fc_1.b_0")))) }
	ok(trainer.SetVariable("fc_1.b_0", []float32{7}))
	ok(trainer.SetLearningRate(0))
	ok(trainer.Run())
	expectEqual(t, bias(), []float32{7})
	ok(trainer.SetLearningRate(0.1))
	ok(trainer.Run())
	if bias()[0] <= 7 {
		t.Errorf("the bias went from 7 to %v", bias())
	}
}
