<?xml version="1.0" encoding="utf-8"?>
<resources>
    <string name="name">mslite demo</string>
    <string name="photo">The chosen photo</string>
    <string name="classify">Pick a photo</string>
    <string name="check">Run the replay check</string>
    <string name="teach">Teach it my photos</string>
    <string name="join">Join a round</string>
    <string name="which_class">What do your photos show?</string>
    <string name="working">Working…</string>
</resources>
