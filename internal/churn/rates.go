package churn

import (
	"math"
	"time"
)

// rateWindow is the time constant of a rate: a write that is this old counts for 1/e of a new one.
const rateWindow = time.Minute

// Rates are in bytes a second.
type Rates struct {
	WrittenRate float64 `json:"writtenBytesPerSecond"`
	StoredRate  float64 `json:"storedBytesPerSecond"`
	AvoidedRate float64 `json:"avoidedBytesPerSecond"`
	// AvoidableRate is the part of StoredRate that a guard in enforce mode would have avoided.
	AvoidableRate float64 `json:"avoidableBytesPerSecond"`
}

func (r *Rates) addRates(other Rates) {
	r.WrittenRate += other.WrittenRate
	r.StoredRate += other.StoredRate
	r.AvoidedRate += other.AvoidedRate
	r.AvoidableRate += other.AvoidableRate
}

// SubtractRates takes other from r.
func (r *Rates) SubtractRates(other Rates) {
	r.addRates(Rates{-other.WrittenRate, -other.StoredRate, -other.AvoidedRate, -other.AvoidableRate})
}

// rates holds sums of bytes that fade with time, as they stood at the last write that cost anything.
type rates struct {
	lastMilli                           int64
	written, stored, avoided, avoidable float32
}

func (r *rates) add(w *write) {
	if w.totals.WrittenBytes == 0 {
		return
	}
	fade := float32(r.fade(w.Time))
	r.written = r.written*fade + float32(w.totals.WrittenBytes)
	r.stored = r.stored*fade + float32(w.totals.StoredBytes)
	r.avoided = r.avoided*fade + float32(w.totals.AvoidedBytes)
	r.avoidable = r.avoidable*fade + float32(w.totals.AvoidableBytes)
	r.lastMilli = max(r.lastMilli, w.Time.UnixMilli())
}

func (r *rates) fade(now time.Time) float64 {
	return math.Exp(-float64(max(0, now.UnixMilli()-r.lastMilli)) / float64(rateWindow.Milliseconds()))
}

// at divides by the part of the window that has been watched, so that a steady rate reads right from the start.
func (r *rates) at(now, started time.Time) Rates {
	age := max(now.Sub(started), time.Second)
	scale := r.fade(now) / (rateWindow.Seconds() * -math.Expm1(-age.Seconds()/rateWindow.Seconds()))
	perSecond := func(sum float32) float64 { return math.Round(float64(sum)*scale*100) / 100 }
	return Rates{perSecond(r.written), perSecond(r.stored), perSecond(r.avoided), perSecond(r.avoidable)}
}

func (t Totals) averageOver(span time.Duration) Rates {
	perSecond := func(bytes int64) float64 {
		return math.Round(float64(bytes)/max(span, time.Second).Seconds()*100) / 100
	}
	return Rates{
		perSecond(t.WrittenBytes),
		perSecond(t.StoredBytes),
		perSecond(t.AvoidedBytes),
		perSecond(t.AvoidableBytes),
	}
}
