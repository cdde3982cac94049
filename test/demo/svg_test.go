package main

import (
	"encoding/xml"
	"slices"
	"testing"
	"time"
)

func TestPictureIsDrawnToScale(t *testing.T) {
	picture := draw(storm{title: "<a> & b", readings: []reading{
		{},
		{elapsed: 30 * time.Second, sides: [2]side{{bytes: 50e6}, {bytes: 10e6}}},
		{elapsed: 60 * time.Second, sides: [2]side{{bytes: 100e6}, {bytes: 10e6}}},
	}})
	type polyline struct {
		Points string `xml:"points,attr"`
	}
	var svg struct {
		Lines []polyline `xml:"g>polyline"`
		Texts []string   `xml:"g>text"`
	}
	if err := xml.Unmarshal(picture, &svg); err != nil {
		t.Fatal(err)
	}
	if want := []polyline{
		{"0.0,210.0 90.0,105.0 180.0,0.0"},
		{"0.0,210.0 90.0,189.0 180.0,189.0"},
	}; !slices.Equal(svg.Lines, want) {
		t.Errorf("got the lines %v, want %v", svg.Lines, want)
	}
	if !slices.Contains(svg.Texts, "<a> & b") || !slices.Contains(svg.Texts, "100 MB") {
		t.Errorf("the title or the scale is missing from %q", svg.Texts)
	}
}
