package wsstream

import "os"

// fileOverflow is an overflow in a temporary file, which exists only while it
// holds something.
type fileOverflow struct {
	file     *os.File
	unlinked bool
	end      int64
	payloads int
}

func (o *fileOverflow) put(payload []byte) (int64, error) {
	if o.file == nil {
		file, err := os.CreateTemp("", "ssm-proxy-*")
		if err != nil {
			return 0, err
		}
		// Windows cannot remove a file that is open.
		o.file, o.unlinked = file, os.Remove(file.Name()) == nil
	}
	offset := o.end
	if _, err := o.file.WriteAt(payload, offset); err != nil {
		return 0, err
	}
	o.end += int64(len(payload))
	o.payloads++
	return offset, nil
}

func (o *fileOverflow) take(offset int64, size int) ([]byte, error) {
	payload := make([]byte, size)
	if _, err := o.file.ReadAt(payload, offset); err != nil {
		return nil, err
	}
	if o.payloads--; o.payloads == 0 {
		o.close()
	}
	return payload, nil
}

func (o *fileOverflow) size() int64 { return o.end }

func (o *fileOverflow) close() {
	if o.file != nil {
		_ = o.file.Close()
		if !o.unlinked {
			_ = os.Remove(o.file.Name())
		}
	}
	*o = fileOverflow{}
}
