package main

import (
	"bytes"
	"fmt"
	"html"
	"math"
	"strings"
)

// The picture is a row of panels, one for each storm. Lengths are in pixels.
const (
	panelWidth, panelHeight = 340, 330
	plotLeft, plotTop       = 64, 78
	plotWidth, plotHeight   = 180, 210
)

// draw plots etcd's bytes against time, each storm on its own scale.
func draw(storms ...storm) []byte {
	var svg bytes.Buffer
	fmt.Fprintf(
		&svg,
		`<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d"
 role="img" font-family="Helvetica, Arial, sans-serif" font-size="13" fill="#57606a">
<title>Bytes that etcd stored during Fleet's storms, without and with bundleguard</title>
<rect width="100%%" height="100%%" rx="6" fill="#fff"/>
<text x="16" y="26" font-size="16" font-weight="bold" fill="#1f2328">What etcd stored, by its own counter</text>
`,
		len(storms)*panelWidth,
		panelHeight,
	)
	for i, s := range storms {
		fmt.Fprintf(&svg, "<g transform=\"translate(%d %d)\">\n", i*panelWidth+plotLeft, plotTop)
		drawPanel(&svg, s)
		svg.WriteString("</g>\n")
	}
	svg.WriteString("</svg>\n")
	return svg.Bytes()
}

func drawPanel(svg *bytes.Buffer, s storm) {
	most := float64(max(s.last().sides[0].bytes, s.last().sides[1].bytes)) / 1e6
	step := roundStep(most)
	top := step * math.Ceil(most/step)
	duration := s.last().elapsed.Seconds()
	x := func(seconds float64) float64 { return plotWidth * seconds / duration }
	y := func(megabytes float64) float64 { return plotHeight * (1 - megabytes/top) }

	fmt.Fprintf(svg, "<text y=\"-18\" font-size=\"14\" fill=\"#1f2328\">%s</text>\n", html.EscapeString(s.title))
	for mb := 0.0; mb <= top; mb += step {
		fmt.Fprintf(svg, "<path d=\"M0 %.1fH%d\" stroke=\"#d8dee4\"/><text x=\"-8\" y=\"%.1f\" "+
			"text-anchor=\"end\">%g MB</text>\n", y(mb), plotWidth, y(mb)+4, mb)
	}
	for seconds := 0.0; seconds <= duration; seconds += roundStep(duration) {
		fmt.Fprintf(svg, "<text x=\"%.1f\" y=\"%d\" text-anchor=\"middle\">%g s</text>\n", x(seconds), plotHeight+22,
			seconds)
	}
	for i, line := range []struct{ name, colour string }{{"no guard", "#bc4c00"}, {"bundleguard", "#0969da"}} {
		var points []string
		for _, r := range s.readings {
			points = append(points, fmt.Sprintf("%.1f,%.1f", x(r.elapsed.Seconds()), y(float64(r.sides[i].bytes)/1e6)))
		}
		total := s.last().sides[i].bytes
		end := y(float64(total) / 1e6)
		fmt.Fprintf(svg, "<polyline points=\"%s\" fill=\"none\" stroke=\"%s\" stroke-width=\"2.5\" "+
			"stroke-linejoin=\"round\"/>\n", strings.Join(points, " "), line.colour)
		fmt.Fprintf(svg, "<g fill=\"%s\" transform=\"translate(%d %.1f)\"><text y=\"-4\" "+
			"font-weight=\"bold\">%s</text><text y=\"11\">%s</text></g>\n",
			line.colour, plotWidth+8, end, megabytes(total), line.name)
	}
}

// roundStep returns the least of 1, 2, 5, 10, 20 and so on that covers span in five steps.
func roundStep(span float64) float64 {
	for power := 1.0; ; power *= 10 {
		for _, step := range []float64{power, 2 * power, 5 * power} {
			if 5*step >= span {
				return step
			}
		}
	}
}
