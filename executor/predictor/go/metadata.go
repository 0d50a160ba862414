package oarlock

// #include <oarlock.h>
import "C"

// ModelMeta is what a model says about itself. What it does not state is empty or 0. A text need
// not be UTF-8, and ends at its first zero byte.
type ModelMeta struct {
	ProducerName     string
	ProducerVersion  string
	GraphName        string
	GraphDescription string
	Domain           string
	Description      string
	Version          int64
	// CustomMetadataMap holds ONNX's metadata_props.
	CustomMetadataMap map[string]string
}

// GetModelMeta returns a copy of the model's metadata.
func (p *Predictor) GetModelMeta() (ModelMeta, error) {
	meta := ModelMeta{CustomMetadataMap: map[string]string{}}
	for name, text := range map[string]*string{
		"producer_name": &meta.ProducerName, "producer_version": &meta.ProducerVersion,
		"graph_name": &meta.GraphName, "graph_description": &meta.GraphDescription,
		"domain": &meta.Domain, "description": &meta.Description,
	} {
		if err := p.readModelText(name, text); err != nil {
			return ModelMeta{}, err
		}
	}
	if err := p.use(meta.readVersionAndMap); err != nil {
		return ModelMeta{}, err
	}
	return meta, nil
}

func (p *Predictor) readModelText(name string, text *string) error {
	return withString(name, func(field *C.char) error {
		return p.use(func(handle *C.OAR_Predictor) C.OAR_Status {
			var found *C.char
			status := C.OAR_PredictorGetModelText(handle, field, &found)
			*text = C.GoString(found)
			return status
		})
	})
}

func (m *ModelMeta) readVersionAndMap(handle *C.OAR_Predictor) C.OAR_Status {
	var version C.int64_t
	if status := C.OAR_PredictorGetModelVersion(handle, &version); status != C.OAR_OK {
		return status
	}
	m.Version = int64(version)
	var count C.size_t
	if status := C.OAR_PredictorGetCustomMetadataNum(handle, &count); status != C.OAR_OK {
		return status
	}
	for i := C.size_t(0); i < count; i++ {
		var key, value *C.char
		if status := C.OAR_PredictorGetCustomMetadata(handle, i, &key, &value); status != C.OAR_OK {
			return status
		}
		m.CustomMetadataMap[C.GoString(key)] = C.GoString(value)
	}
	return C.OAR_OK
}
