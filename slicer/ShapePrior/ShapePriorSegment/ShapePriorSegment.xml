<?xml version="1.0" encoding="utf-8"?>
<executable>
  <category>Shape Prior</category>
  <title>Shape Prior Segment</title>
  <description>Outline the structures of a shape prior in a volume.</description>
  <version>0.16.0</version>
  <documentation-url></documentation-url>
  <license>BSD-3-Clause</license>
  <contributor>The napari-shapeprior developers</contributor>
  <parameters>
    <label>Input</label>
    <description>What to outline.</description>
    <image>
      <name>image</name>
      <label>Volume</label>
      <description>The volume to outline.</description>
      <channel>input</channel>
      <index>0</index>
    </image>
    <file fileExtensions=".shapeprior">
      <name>prior</name>
      <label>Prior</label>
      <description>A file from Shape Prior Learn.</description>
      <channel>input</channel>
      <index>1</index>
    </file>
    <image type="label">
      <name>box</name>
      <longflag>box</longflag>
      <label>Box</label>
      <description>A mask around the structures. A prior without volumes needs one.</description>
      <channel>input</channel>
    </image>
  </parameters>
  <parameters>
    <label>Output</label>
    <description>The outlines.</description>
    <image type="label" reference="image">
      <name>labels</name>
      <label>Labels</label>
      <description>A label map, or a segmentation, which gets the names and colours of the examples.</description>
      <channel>output</channel>
      <index>2</index>
    </image>
    <string>
      <name>summary</name>
      <label>Summary</label>
      <description>How the run went.</description>
      <channel>output</channel>
    </string>
  </parameters>
  <parameters advanced="true">
    <label>Advanced</label>
    <description>Factors on the strengths that follow from the examples.</description>
    <double>
      <name>shapeWeight</name>
      <longflag>shapeWeight</longflag>
      <label>Shape weight</label>
      <description>How firmly to keep to the examples.</description>
      <default>1</default>
      <constraints>
        <minimum>0</minimum>
        <maximum>10</maximum>
        <step>0.1</step>
      </constraints>
    </double>
    <double>
      <name>smoothness</name>
      <longflag>smoothness</longflag>
      <label>Smoothness</label>
      <description>The cost of the length of the contour.</description>
      <default>1</default>
      <constraints>
        <minimum>0</minimum>
        <maximum>10</maximum>
        <step>0.1</step>
      </constraints>
    </double>
  </parameters>
</executable>
