package server

import (
	"io"
	"time"

	"github.com/go-logr/zapr"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
)

// newLogger returns the process's logger, and sends the libraries' global loggers to it, so that none can block on out.
// Unlike the audit it samples: a fault on every review gives ten lines a second and then every thousandth.
func newLogger(out io.Writer) *zap.Logger {
	encoding := zap.NewProductionEncoderConfig()
	encoding.TimeKey, encoding.EncodeTime = "time", zapcore.RFC3339TimeEncoder
	encoding.EncodeDuration =
		zapcore.StringDurationEncoder
	core := zapcore.NewCore(zapcore.NewJSONEncoder(encoding), zapcore.AddSync(out), zapcore.InfoLevel)
	log := zap.New(zapcore.NewSamplerWithOptions(core, time.Second, 10, 1000))

	ctrllog.SetLogger(zapr.NewLogger(log))
	klog.SetLogger(zapr.NewLogger(log))
	zap.RedirectStdLog(log)
	return log
}
