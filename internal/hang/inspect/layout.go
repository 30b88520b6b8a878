// Where CPython keeps things, on 64-bit Linux. A new version needs an entry here,
// from offsetof on its own headers, and a conda environment in the tests.

package inspect

import "runtime"

// A layout holds offsets in bytes. Zero means that the version has no such
// field, except for frameCode and cframeFrame.
type layout struct {
	minor int

	// _PyRuntimeState and PyInterpreterState. From 3.13 the runtime publishes these two.
	mainInterpreter, firstThread int
	// PyThreadState, and the _PyCFrame that 3.11 and 3.12 put between it and its frame.
	threadID, threadFrame, cframeFrame, threadException int
	// PyFrameObject, and from 3.11 _PyInterpreterFrame.
	frameBack, frameCode, frameInstruction, frameGlobals, frameOwner, frameStack, frameTop, frameSlots int
	// PyCodeObject.
	codeFile, codeName, codeLines, codeFirstLine, codeStackSize, codeLocals, codeBytecode int
	// The sizes of PyASCIIObject and PyCompactUnicodeObject.
	asciiHeader, unicodeHeader int
}

var layouts = [...]layout{
	{
		minor: 9, mainInterpreter: 40, firstThread: 8, threadFrame: 24, threadException: 144,
		frameBack: 24, frameCode: 32, frameInstruction: 104, frameGlobals: 48, frameStack: 64, frameSlots: 360,
		codeFile: 104, codeName: 112, codeLines: 120, codeFirstLine: 40, codeStackSize: 32,
		asciiHeader: 48, unicodeHeader: 72,
	},
	{
		minor: 10, mainInterpreter: 40, firstThread: 8, threadFrame: 24, threadException: 144,
		frameBack: 24, frameCode: 32, frameInstruction: 96, frameGlobals: 48, frameStack: 64, frameSlots: 352,
		codeFile: 104, codeName: 112, codeLines: 120, codeFirstLine: 40, codeStackSize: 32,
		asciiHeader: 48, unicodeHeader: 72,
	},
	{
		minor: 11, mainInterpreter: 48, firstThread: 16, threadID: 160, threadFrame: 56, cframeFrame: 8, threadException: 120,
		frameBack: 48, frameCode: 32, frameInstruction: 56, frameGlobals: 8, frameSlots: 72,
		codeFile: 112, codeName: 120, codeLines: 136, codeFirstLine: 72, codeStackSize: 68, codeLocals: 76, codeBytecode: 184,
		asciiHeader: 48, unicodeHeader: 72,
	},
	{
		minor: 12, mainInterpreter: 48, firstThread: 72, threadID: 144, threadFrame: 56, threadException: 104,
		frameBack: 8, frameInstruction: 56, frameGlobals: 24, frameOwner: 70, frameSlots: 72,
		codeFile: 112, codeName: 120, codeLines: 136, codeFirstLine: 68, codeStackSize: 64, codeLocals: 72, codeBytecode: 192,
		asciiHeader: 40, unicodeHeader: 56,
	},
	{
		minor: 13, threadID: 160, threadFrame: 72, threadException: 120,
		frameBack: 8, frameInstruction: 56, frameGlobals: 24, frameOwner: 70, frameSlots: 72,
		codeFile: 112, codeName: 120, codeLines: 136, codeFirstLine: 68, codeStackSize: 64, codeLocals: 72, codeBytecode: 200,
		asciiHeader: 40, unicodeHeader: 56,
	},
	{
		minor: 14, threadID: 160, threadFrame: 72, threadException: 120,
		frameBack: 8, frameInstruction: 56, frameGlobals: 24, frameOwner: 74, frameTop: 64, frameSlots: 80,
		codeFile: 112, codeName: 120, codeLines: 136, codeFirstLine: 68, codeStackSize: 64, codeLocals: 72, codeBytecode: 208,
		asciiHeader: 40, unicodeHeader: 56,
	},
	{
		minor: 15, threadID: 184, threadFrame: 72, threadException: 144,
		frameBack: 8, frameInstruction: 56, frameGlobals: 24, frameOwner: 74, frameTop: 64, frameSlots: 80,
		codeFile: 112, codeName: 120, codeLines: 136, codeFirstLine: 68, codeStackSize: 64, codeLocals: 72, codeBytecode: 208,
		asciiHeader: 40, unicodeHeader: 56,
	},
}

// These are the same in every version that has them.
const (
	objectType   = 8
	typeName     = 24
	threadNext   = 8
	threadHandle = 176 // its pthread_t, up to 3.10
	threadSize   = 192 // up to the last field that is read
	codeSize     = 144
	ownedByC     = 3 // a frame's owner, from which on it is not a Python call
	bytesData    = 32
	stringState  = 32

	// In _Py_DebugOffsets, with which the runtime starts.
	debugCookie      = "xdebugpy"
	debugInterpreter = 40 // of the newest interpreter; the main one follows it
	debugFirstThread = 72
)

// handleID is where glibc keeps a thread's id, behind its pthread_t.
var handleID = map[string]uint64{"amd64": 720, "arm64": 208}[runtime.GOARCH]
